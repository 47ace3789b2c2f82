"""VOT's regions: rotated boxes as quadrilaterals (..., 4, 2), whose coordinates name pixels and include both ends."""

import numpy as np

from jaxtrack.arrays import AnyArray, Floats
from jaxtrack.boxes import corners

_MAX_COORDINATE = 2**14  # keeps the products below inside int32


def box_to_polygon(boxes: AnyArray) -> AnyArray:
    """(..., 4) -> (..., 4, 2), with corners x ... x + w - 1."""
    return corners(boxes - boxes.__array_namespace__().asarray([0, 0, 1, 1]))


def polygon_to_box(polygons: Floats) -> Floats:
    """(..., 4, 2) -> (..., 4): the enclosing box, scaled about the vertices' mean to the polygon's area."""
    diagonal = polygons[..., 2, :] - polygons[..., 0, :]
    other_diagonal = polygons[..., 3, :] - polygons[..., 1, :]
    area = np.abs(diagonal[..., 0] * other_diagonal[..., 1] - diagonal[..., 1] * other_diagonal[..., 0]) / 2
    extent = np.ptp(polygons, axis=-2)
    size = extent * np.sqrt(np.where(area > 0, area / np.maximum(extent.prod(-1), 1e-12), 1))[..., None]
    return np.concatenate([polygons.mean(-2) - size / 2, size + 1], axis=-1)


def round_polygons(polygons: AnyArray) -> AnyArray:
    """Round the vertices to int32. A region with a NaN becomes a point outside the frame."""
    xp = polygons.__array_namespace__()
    return xp.clip(
        xp.floor(xp.where(xp.isfinite(polygons), polygons, -1) + 0.5), -_MAX_COORDINATE, _MAX_COORDINATE
    ).astype(xp.int32)


def _get_row_span(vertices: AnyArray, row: AnyArray, width: AnyArray, thin_rows: bool) -> tuple[AnyArray, AnyArray]:
    """The first column and the one after the last that a convex polygon (4, 2, ...) fills on `row`."""
    xp = vertices.__array_namespace__()
    left, right = _MAX_COORDINATE, -_MAX_COORDINATE
    for corner in range(4):
        (x0, y0) = vertices[corner - 1]
        (x1, y1) = vertices[corner]
        # Horizontal edges are skipped, because their end points belong to the adjacent edges too.
        crosses = ((row - y0) * (row - y1) <= 0) & (y0 != y1)
        column = x0 + (row - y0) * (x1 - x0) // xp.where(y0 == y1, 1, y1 - y0)
        left, right = (
            xp.where(crosses, xp.minimum(left, column), left),
            xp.where(crosses, xp.maximum(right, column), right),
        )
    return xp.maximum(left, 0), xp.where(right + thin_rows > left, xp.minimum(right + 1, width), 0)


def count_row_pixels(
    a: AnyArray, b: AnyArray, row: AnyArray, width: AnyArray, thin_rows: bool = False
) -> tuple[AnyArray, AnyArray]:
    """Return the pixels of `row` in the intersection, and in the union, of two rounded polygons (4, 2, ...).

    The MATLAB toolkit skips rows that are one pixel wide. With `thin_rows` they count, as in the Python toolkit.
    """
    xp = a.__array_namespace__()
    (a_start, a_end) = _get_row_span(a, row, width, thin_rows)
    (b_start, b_end) = _get_row_span(b, row, width, thin_rows)
    intersection = xp.maximum(xp.minimum(a_end, b_end) - xp.maximum(a_start, b_start), 0)
    return intersection, xp.maximum(a_end - a_start, 0) + xp.maximum(b_end - b_start, 0) - intersection


def compute_pixel_overlap(a: Floats, b: Floats, size: tuple[int, int], thin_rows: bool = False) -> Floats:
    """(frames, 4, 2) twice -> (frames,): intersection over union of the pixels inside a frame of `size`."""
    both = round_polygons(np.stack([a, b]))
    top = np.maximum(both[..., 1].min((0, 2)), 0)
    heights = (both[..., 1].max((0, 2)).clip(max=size[1] - 1) - top + 1).clip(min=0)
    frame = np.repeat(np.arange(len(a)), heights)
    row = (np.arange(len(frame)) - np.repeat(heights.cumsum() - heights - top, heights)).astype(np.int32)
    first, second = np.repeat(np.ascontiguousarray(both.transpose(0, 2, 3, 1)), heights, axis=-1)
    intersection, union = (
        np.bincount(frame, count, len(a))
        for count in count_row_pixels(first, second, row, np.int32(size[0]), thin_rows)
    )
    return intersection / np.maximum(union, 1)
