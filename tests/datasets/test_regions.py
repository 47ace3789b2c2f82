import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from jaxtrack.boxes import centre, corners, from_center, get_enclosing_box, iou
from jaxtrack.datasets.regions import box_to_polygon, compute_pixel_overlap, polygon_to_box

boxes = st.tuples(st.floats(-50, 150), st.floats(-50, 150), st.floats(0.01, 120), st.floats(0.01, 120)).map(np.array)
whole_boxes = st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(2, 40), st.integers(2, 40)).map(np.float64)


@given(boxes, boxes)
def test_iou_matches_shapely_and_is_symmetric(a, b):
    first = shapely.Polygon(corners(a))
    second = shapely.Polygon(corners(b))
    assert iou(a, b) == pytest.approx(first.intersection(second).area / first.union(second).area, abs=1e-9)
    assert iou(a, b) == pytest.approx(iou(b[[1, 0, 3, 2]], a[[1, 0, 3, 2]]))


@given(boxes)
def test_conversions_round_trip_and_rounding_never_passes_one(box):
    np.testing.assert_allclose(from_center(centre(box), box[2:]), box, atol=1e-9)
    np.testing.assert_allclose(get_enclosing_box(corners(box)), box, atol=1e-9)
    assert iou(np.float32(box), np.float32(box)) <= 1


def compute_box_overlap(a, b, size=(200, 200)):
    return compute_pixel_overlap(box_to_polygon(np.float64([a])), box_to_polygon(np.float64([b])), size)[0]


@given(whole_boxes, whole_boxes)
def test_counting_pixels_is_exact_for_whole_boxes(a, b):
    assert compute_box_overlap(a, b) == pytest.approx(iou(a, b))


def test_reported_overlaps():
    assert compute_box_overlap((1, 1, 100, 100), (50, 50, 100, 100)) == pytest.approx(0.1495, abs=5e-5)
    assert (
        compute_box_overlap((5, 5, 10, 10), (6, 5, 10, 10), (40, 20))
        == compute_box_overlap((5, 5, 10, 10), (5, 6, 10, 10), (40, 20))
        == 9 / 11
    )
    assert compute_box_overlap((-10, 5, 30, 30), (-50, 5, 70, 90), (40, 20)) == 1  # they differ only beyond the border
    assert (
        compute_box_overlap((np.nan,) * 4, (0, 0, 5, 5)) == compute_box_overlap((300, 300, 5, 5), (300, 300, 5, 5)) == 0
    )


@given(st.floats(0, np.pi), whole_boxes)
def test_counting_pixels_is_near_the_exact_overlap_of_a_rotated_box(angle, box):
    box = 10 * box + [0, 0, 100, 100]
    rotated = shapely.affinity.rotate(shapely.box(300, 350, 700, 600), angle, use_radians=True)
    plain = shapely.Polygon(corners(box))
    counted = compute_pixel_overlap(np.array([rotated.exterior.coords[:4]]), box_to_polygon(box[None]), (1200, 1200))
    assert counted[0] == pytest.approx(rotated.intersection(plain).area / rotated.union(plain).area, abs=0.01)


def test_polygons_box():
    box = np.array([712.0, 231, 22, 24])
    np.testing.assert_array_equal(polygon_to_box(box_to_polygon(box)), box)
    side = 200**0.5  # of a diamond with diagonals of 20
    np.testing.assert_allclose(
        polygon_to_box(np.array([[50.0, 40], [60, 50], [50, 60], [40, 50]])), [50 - side / 2] * 2 + [side + 1] * 2
    )
