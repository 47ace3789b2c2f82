"""VOT's text format, in which each row is a box, a rotated box, a mask or a status code."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxtrack.arrays import Floats, Ints
from jaxtrack.boxes import get_enclosing_box
from jaxtrack.datasets.annotation_files import parse_row, read_numbered_rows
from jaxtrack.datasets.records import make_empty_boxes
from jaxtrack.datasets.regions import box_to_polygon, polygon_to_box
from jaxtrack.datasets.status import Status
from jaxtrack.errors import InputError


class VotRows(NamedTuple):
    boxes: Floats  # (rows, 4); NaN for a code or an empty mask
    polygons: Floats | None  # (rows, 4, 2), if any row is a rotated box
    status: Ints  # (rows,)


def _get_mask_box(x: float, y: float, width: float, height: float, *runs: float) -> Floats:
    """Return the box of a run-length mask. Runs alternate, from zeros, along the rows of a patch at (x, y)."""
    ends = np.cumsum(runs)
    first, last = ends[:-1:2], ends[1::2] - 1
    first, last = first[last >= first], last[last >= first]
    if not len(first) or width <= 0:
        return np.full(4, np.nan)
    wraps = (first // width != last // width).any()
    left, right = (0, width - 1) if wraps else ((first % width).min(), (last % width).max())
    return get_enclosing_box(np.array([[x + left, y + first[0] // width], [x + right + 1, y + last[-1] // width + 1]]))


def read_vot_rows(path: Path) -> VotRows:
    """Read a label or result file. Raises InputError for a row that is none of the four kinds."""
    rows = read_numbered_rows(path)
    boxes = make_empty_boxes(len(rows))
    status = np.full(len(rows), Status.TRACKED)
    rotated = {}
    for index, (line_number, cells) in enumerate(rows):
        if cells[0].startswith("m"):
            boxes[index] = _get_mask_box(
                *parse_row(path, line_number, [cells[0][1:], *cells[1:]], [max(len(cells), 4)])
            )
            continue
        values = parse_row(path, line_number, cells, [1, 4, 8])
        if len(values) == 4:
            boxes[index] = values
        elif len(values) == 8:
            rotated[index] = values
        elif values[0] in (Status.SKIPPED, Status.STARTED, Status.FAILED):
            status[index] = values[0]
        elif not np.isnan(values[0]):
            raise InputError(f"{path}, line {line_number}: {cells[0]} is not one of VOT's codes 0, 1 and 2")
    if not rotated:
        return VotRows(boxes, None, status)
    polygons = box_to_polygon(boxes)
    rotated_indices = list(rotated)
    polygons[rotated_indices] = np.reshape(list(rotated.values()), (-1, 4, 2))
    boxes[rotated_indices] = polygon_to_box(polygons[rotated_indices])
    return VotRows(boxes, polygons, status)
