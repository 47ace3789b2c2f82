"""Parses text files of numbers, as benchmarks distribute them and as users save them."""

import csv
import math
import re
import struct
from collections.abc import Collection
from itertools import filterfalse, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic_core import from_json

from jaxtrack.arrays import Flags, Floats, Ints
from jaxtrack.boxes import has_area
from jaxtrack.errors import InputError
from jaxtrack.storage.files import read_text, unescape_formula

_SEPARATORS = str.maketrans(",;\t\"'\xa0\u202f", " " * 7)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
TRACK_OUTPUTS = "boxes.csv", "overlay.mp4"  # of `jaxtrack track`
TRACK_HEADER = "frame,target,x,y,w,h,confidence,lost"
_TOP_LEFT = r"x_?([01]|min|tl)?|left", r"y_?([01]|min|tl)?|top"
_BOTTOM_RIGHT = r"x_?(2|max|br)|right", r"y_?(2|max|br)|bottom"
_CENTER = r"x_?(c|cent(er|re))|(c|cent(er|re)_?)x", r"y_?(c|cent(er|re))|(c|cent(er|re)_?)y"
_SIZE = r"w(idth)?", r"h(eight)?"
# The names of four columns, and the matrix that maps their two pairs to the top left and the size.
_BOX_FORMS: dict[tuple[str, ...], list[list[float]]] = {
    (*_TOP_LEFT, *_SIZE): [[1, 0], [0, 1]],
    (*_TOP_LEFT, *_BOTTOM_RIGHT): [[1, 0], [-1, 1]],
    (*_CENTER, *_SIZE): [[1, -0.5], [0, 1]],
}
_FRAME_COLUMN = r"frame([_ ]?(id|idx|no|num|number|index))?"
_TARGET_COLUMN = r"(target|track|object)([_ ]?(id|name))?"
_MAX_FRAME_NUMBER = 2**31

NumberedRows = list[tuple[int, list[str]]]  # line number, cells


class BoxTable(NamedTuple):
    """A file's rows. The frame and target columns are None if it has none."""

    boxes: Floats  # (rows, 4)
    frames: Ints | None = None  # (rows,)
    targets: list[str] | None = None

    def group_rows(self) -> dict[str, list[int]]:
        """Return the rows of each target."""
        if self.targets is None:
            return {"0": list(range(len(self.boxes)))}
        rows: dict[str, list[int]] = {}
        for row, target in enumerate(self.targets):
            rows.setdefault(target, []).append(row)
        return rows


def _split_cells(line: str) -> list[str]:
    if ";" in line or "\t" in line.strip() or '"' in line:  # then a comma is not the separator
        line = _DECIMAL_COMMA.sub(".", line) if '"' not in line else re.sub(r'"([-\d]+),(\d+)"', r"\1.\2", line)
    return line.replace("\u2212", "-").translate(_SEPARATORS).split()


def _is_number(cell: str) -> bool:
    try:
        return not math.isinf(float(cell))
    except ValueError:
        return False


def _is_comment(cells: list[str]) -> bool:
    """A spreadsheet's error value, such as #N/A or #DIV/0!, is data."""
    return cells[0].startswith("#") and not re.fullmatch(r"#(N/A|[A-Z/0]+[!?])", cells[0])


def _is_heading(cells: list[str]) -> bool:
    """Return True for a title or header, and False for a row of numbers with a typo, or a VOT mask."""
    return 2 * sum(map(_is_number, cells)) <= len(cells)


def _parse_data_rows(lines: list[str], first_line_number: int = 1) -> NumberedRows:
    rows: NumberedRows = []
    for line_number, line in enumerate(lines, first_line_number):
        cells = _split_cells(line)
        if cells and not _is_comment(cells) and (rows or not _is_heading(cells)):
            rows.append((line_number, cells))
    return rows


def read_numbered_rows(path: Path) -> NumberedRows:
    """Return the line number and cells of each data row, without titles, headers, comments and blank lines."""
    return _parse_data_rows(read_text(path).splitlines())


def _find_columns(pattern: str, names: list[str]) -> list[int]:
    return [
        column
        for column, name in enumerate(names)
        if re.fullmatch(rf"#? *((bb|box|bbox)_?)?({pattern})( ?\(?px\)?)?", name)
    ]


def _match_box_form(names: list[str]) -> tuple[list[int], list[list[float]]] | None:
    """Return the box's columns and their matrix in `_BOX_FORMS`, if `names` match exactly one form."""
    matches = [([_find_columns(pattern, names) for pattern in form], matrix) for form, matrix in _BOX_FORMS.items()]
    unique = [(columns, matrix) for columns, matrix in matches if all(len(indices) == 1 for indices in columns)]
    return ([index for (index,) in unique[0][0]], unique[0][1]) if len(unique) == 1 else None


def _read_keys(path: Path, names: list[str], rows: NumberedRows) -> tuple[Ints | None, list[str] | None]:
    """Return the frame column and the target column. Raises InputError if two rows have the same values in both."""
    frame_column = next(iter(_find_columns(_FRAME_COLUMN, names)), None)
    target_column = next(iter(_find_columns(_TARGET_COLUMN, names)), None)
    targets = None if target_column is None else [unescape_formula(row[target_column].strip()) for _, row in rows]
    if frame_column is None:
        return None, targets
    keys: dict[tuple[int, str], None] = {}
    for (line_number, row), target in zip(rows, targets or repeat("")):
        (number,) = parse_row(path, line_number, [row[frame_column]], [1])
        if not (number.is_integer() and 0 <= number < _MAX_FRAME_NUMBER):
            raise InputError(f"{path}, line {line_number}: {number:g} is not a frame number")
        if (number, target) in keys:
            raise InputError(f"{path}, line {line_number}: frame {number:g} occurs twice for one target")
        keys[int(number), target] = None
    return np.array([number for number, _ in keys], int), targets


def _read_named_columns(path: Path, lines: list[str], header_number: int) -> BoxTable | None:
    """Return the rows below the first of `lines`, or None if that is a title."""
    table = csv.reader((text.strip(" ") for text in lines), delimiter=detect_delimiter(lines[0]), skipinitialspace=True)
    names = [name.strip().lower() for name in next(table)]
    rows = [
        (line_number, row)
        for line_number, row in enumerate(table, header_number + 1)
        if _split_cells(" ".join(row)) and not _is_comment(row)
    ]
    match = _match_box_form(names)
    if match is None:
        known_count = len(_find_columns("|".join((*_TOP_LEFT, *_BOTTOM_RIGHT, *_CENTER, *_SIZE)), names))
        labels_rows = bool(rows) and len(names) == len(rows[0][1]) == 4 and all(names)
        if known_count < 3 and not (labels_rows and not _is_heading(_split_cells(" ".join(rows[0][1])))):
            return None
        forms = "x,y,w,h, or x1,y1,x2,y2, or cx,cy,w,h"
        raise InputError(f"{path}, line {header_number}: the columns are {','.join(names)}, but must be {forms}")
    columns, matrix = match
    frames = targets = None
    if len(names) == 4 and columns == [0, 1, 2, 3]:  # the rows may then use another separator than the header
        cells = _parse_data_rows(lines, header_number)
    else:
        for line_number, row in rows:
            has_no_box = 0 < len(row) == min(columns)  # as in a keyframe that ends its target
            if any(row[len(names) :]) or (len(row) <= max(columns) and not has_no_box):
                raise InputError(f"{path}, line {line_number}: has {len(row)} cells under {len(names)} column names")
            row += [""] * (len(names) - len(row))
        frames, targets = _read_keys(path, names, rows)
        cells = [
            (number, [row[column].replace(",", ".") for column in columns if row[column].strip()] or ["nan"])
            for number, row in rows
        ]
    values = _parse_boxes(path, cells)
    if matrix != [[1, 0], [0, 1]]:
        values = (np.array(matrix) @ values.reshape(-1, 2, 2)).reshape(-1, 4)
    return BoxTable(values, frames, targets)


def _parse_boxes(path: Path, rows: NumberedRows) -> Floats:
    rows = [(line_number, cells * 4 if "".join(cells).lower() == "nan" else cells) for line_number, cells in rows]
    return np.array([parse_row(path, *row, [4]) for row in rows]).reshape(-1, 4)


def parse_row(path: Path, line_number: int, cells: list[str], widths: Collection[int]) -> list[float]:
    """Parse `cells` as numbers. Raises InputError unless all are numbers, and their count is in `widths`."""
    try:
        values = list(map(float, cells))
    except ValueError:
        values = [math.inf]
    if math.inf in values or -math.inf in values:
        raise InputError(f"{path}, line {line_number}: {next(filterfalse(_is_number, cells))[:40]!r} is not a number")
    if len(values) not in widths:
        expected = " or ".join(map(str, sorted(widths)))
        raise InputError(f"{path}, line {line_number}: has {len(values)} values, expected {expected}")
    return values


def _parse_plain_boxes(data: bytes) -> Floats | None:
    """Return (rows, 4) for a file of plain numbers, or else None. A JSON parser reads these faster than NumPy."""
    data = data.replace(b"\r\n", b"\n") if b"," in data else b"\n".join(data.splitlines()).replace(b"\t", b",")
    rows = data.count(b"\n") + 1
    if data.translate(None, b"0123456789.-") != b",,,\n" * (rows - 1) + b",,,":
        return None
    try:
        values = struct.pack(f"{4 * rows}d", *from_json(b"[" + data.replace(b"\n", b",") + b"]"))
    except (ValueError, struct.error):
        return None
    return np.frombuffer(values).reshape(rows, 4).copy()


def read_box_table(path: Path) -> BoxTable:
    """Return the rows of `path`. A row of one NaN is four. Raises InputError for a malformed file."""
    if (boxes := _parse_plain_boxes(path.read_bytes().strip())) is not None:
        return BoxTable(boxes)
    return parse_box_table(path, read_text(path).splitlines())


def detect_delimiter(line: str) -> str:
    return next((character for character in ";\t," if character in line), " ")


def parse_box_table(path: Path, lines: list[str], first_line_number: int = 1) -> BoxTable:
    for index, line in enumerate(lines):
        if (cells := _split_cells(line)) and not _is_heading(cells):
            break
        try:
            if (table := _read_named_columns(path, lines[index:], index + first_line_number)) is not None:
                return table
        except csv.Error as error:
            raise InputError(f"{path}: {error}") from None
    return BoxTable(_parse_boxes(path, _parse_data_rows(lines)))


def read_boxes(path: Path) -> Floats:
    """Return (frames, 4) from a file with a row for each frame of one target. Raises InputError for any other."""
    boxes, frames, targets = read_box_table(path)
    if len(set(targets or ())) > 1:
        raise InputError(f"{path}: has {len(set(targets or ()))} targets, expected 1")
    if frames is None:
        return boxes
    order = np.argsort(frames)
    if len(gaps := np.flatnonzero(np.diff(frames[order]) != 1)):
        raise InputError(f"{path}: has no row for frame {frames[order][gaps[0]] + 1}")
    return boxes[order]


def check_pixel_boxes(path: Path, boxes: Floats) -> None:
    """Raise InputError unless each of `boxes` (rows, 4) is in pixels, or marks an absent target."""
    is_invalid = (boxes[:, 2:] < 0).any(1) | (np.isnan(boxes).any(1) & np.isfinite(boxes).any(1))
    if is_invalid.any():
        row = is_invalid.argmax()
        raise InputError(f"{path}, row {row + 1}: is no box; write an absent target as NaN,NaN,NaN,NaN or 0,0,0,0")
    if has_area(boxes).any() and np.nanmax(boxes) <= 1 and np.nanmax(boxes[:, 2:]) < 1:
        raise InputError(f"{path}: the boxes are fractions of the frame; write them in pixels")


def read_values(path: Path) -> Floats:
    """Return every number in the file, (values,), regardless of line breaks."""
    try:
        return np.array(read_text(path).translate(_SEPARATORS).split(), float)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def read_frame_values(path: Path, count: int) -> Floats:
    """Return (count,), from a file that may have too few or too many trailing zeros, as some are distributed."""
    values = read_values(path)
    if values[count:].any():
        raise InputError(f"{path}: has {len(values)} values for {count} frames")
    return np.pad(values[:count], (0, max(count - len(values), 0)))


def read_flags(path: Path, count: int) -> Flags:
    """Return (count,): where the file's values are nonzero. Raises InputError if it has another number of values."""
    values = read_values(path)
    if len(values) != count:
        raise InputError(f"{path}: has {len(values)} values for {count} frames")
    return values != 0
