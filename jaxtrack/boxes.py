"""Box geometry, for NumPy and JAX arrays alike.

A box is float (x, y, w, h), 0-based, and covers [x, x + w) x [y, y + h); pixel i covers [i, i + 1).
"""

from jaxtrack.arrays import AnyArray


def centre(boxes: AnyArray) -> AnyArray:
    """(..., 4) -> (..., 2): the center of each box."""
    return boxes[..., :2] + boxes[..., 2:] / 2


def from_center(centers: AnyArray, sizes: AnyArray) -> AnyArray:
    """(..., 2), (..., 2) -> (..., 4): the boxes with these centers and sizes."""
    xp = centers.__array_namespace__()
    return xp.concat(xp.broadcast_arrays(centers - sizes / 2, sizes), axis=-1)


def has_area(boxes: AnyArray) -> AnyArray:
    """(..., 4) -> (...): whether each box is finite and not empty."""
    xp = boxes.__array_namespace__()
    return xp.isfinite(boxes[..., 0] + boxes[..., 1] + boxes[..., 2] + boxes[..., 3]) & (
        xp.minimum(boxes[..., 2], boxes[..., 3]) > 0
    )


def iou(a: AnyArray, b: AnyArray) -> AnyArray:
    """(..., 4), (..., 4) -> (...): intersection over union by exact area. NaN stays NaN."""
    xp = a.__array_namespace__()

    def get_overlap_length(axis: int) -> AnyArray:
        end = xp.minimum(a[..., axis] + a[..., axis + 2], b[..., axis] + b[..., axis + 2])
        return xp.maximum(end - xp.maximum(a[..., axis], b[..., axis]), 0)

    intersection = get_overlap_length(0) * get_overlap_length(1)
    union = a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - intersection
    return xp.minimum(intersection / xp.maximum(union, 1e-12), 1)


def clip_to_frame(boxes: AnyArray, frame_size: AnyArray) -> AnyArray:
    """(..., 4), (2,) -> (..., 4): the part of each box that is inside a frame of this width and height."""
    xp = boxes.__array_namespace__()
    start = xp.clip(boxes[..., :2], 0, frame_size)
    return xp.concat([start, xp.clip(boxes[..., :2] + boxes[..., 2:], 0, frame_size) - start], axis=-1)


def corners(boxes: AnyArray) -> AnyArray:
    """(..., 4) -> (..., 4, 2): clockwise from the top left."""
    xp = boxes.__array_namespace__()
    return boxes[..., None, :2] + boxes[..., None, 2:] * xp.asarray([[0, 0], [1, 0], [1, 1], [0, 1]])


def get_enclosing_box(points: AnyArray) -> AnyArray:
    """(..., points, 2) -> (..., 4): the smallest box that contains the points."""
    xp = points.__array_namespace__()
    minimum = points.min(axis=-2)
    return xp.concat([minimum, points.max(axis=-2) - minimum], axis=-1)
