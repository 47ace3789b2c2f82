"""The result of `track`, in memory and as `boxes.csv`."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxtrack.boxes import has_area
from jaxtrack.datasets.annotation_files import TRACK_HEADER
from jaxtrack.datasets.status import Status
from jaxtrack.engine.jobs import Track
from jaxtrack.errors import InputError
from jaxtrack.storage.files import escape_formula, read_text, unescape_formula, write_atomically

BOXES_FILE_NAME = "boxes.csv"


class TrackRow(NamedTuple):
    frame: int
    target: str
    x: float
    y: float
    w: float
    h: float
    confidence: float
    lost: bool


class TrackResult(list[Track]):
    """One `Track` for each target, from its frame in `starts`. Boxes are NaN where a keyframe has ended it."""

    def __init__(self, tracks: Iterable[Track], names: Iterable[str], starts: Iterable[int]) -> None:
        super().__init__(tracks)
        self.names = list(names)
        self.starts = list(starts)
        self.tracked_frame_count = 0  # rows that the tracker computed in this call, rather than reused

    def to_rows(self) -> list[TrackRow]:
        """Return the rows of `boxes.csv` as named tuples, which `pandas.DataFrame` takes as they are."""
        return [row for row, _ in self.list_rows_with_status()]

    def list_rows_with_status(self) -> list[tuple[TrackRow, bool]]:
        """Return each row, by frame and then target, with whether it is a keyframe."""
        rows = []
        for name, start, track in zip(self.names, self.starts, self):
            for index in np.flatnonzero(has_area(track.boxes)).tolist():
                x, y, w, h = track.boxes[index].tolist()
                row = TrackRow(start + index, name, x, y, w, h, float(track.confidence[index]), bool(track.lost[index]))
                rows.append((row, track.status[index] == Status.STARTED))
        return sorted(rows, key=lambda entry: entry[0].frame)


class RowWriter:
    def __init__(self, file: Any) -> None:
        self._file = file
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(TRACK_HEADER.split(","))

    def write(self, rows: Iterable[tuple[TrackRow, bool]]) -> None:
        """Write and flush `rows`. Boxes have 2 decimals, unless they are keyframes, which keep all theirs."""
        for row, is_keyframe in rows:
            box = [repr(value) if is_keyframe and round(value, 2) != value else f"{value:.2f}" for value in row[2:6]]
            self._writer.writerow([row.frame, escape_formula(row.target), *box, f"{row.confidence:.4f}", int(row.lost)])
        self._file.flush()


@contextmanager
def open_row_writer(path: Path, is_atomic: bool = True) -> Iterator[RowWriter]:
    """Without `is_atomic`, the rows can be read while they are written."""
    with (
        write_atomically(path) if is_atomic else nullcontext(path) as own_path,
        own_path.open("w", encoding="utf-8", newline="") as file,
    ):
        yield RowWriter(file)


def read_rows(path: Path) -> list[TrackRow]:
    """Read a `boxes.csv`. Raises InputError if it has other columns, or a malformed row."""
    table = csv.reader(read_text(path).splitlines())
    try:
        if ",".join(next(table, [])) != TRACK_HEADER:
            raise ValueError
        rows = [
            TrackRow(
                int(frame), unescape_formula(name), float(x), float(y), float(w), float(h), float(score), int(lost) > 0
            )
            for frame, name, x, y, w, h, score, lost in filter(any, table)
        ]
    except (ValueError, csv.Error):
        raise InputError(f"{path}, line {table.line_num}: expected {TRACK_HEADER}") from None
    return rows
