"""Names, formats and reads one result file."""

from pathlib import Path

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.datasets.annotation_files import parse_row, read_boxes
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.datasets.status import Status
from jaxtrack.datasets.vot_rows import VotRows, read_vot_rows
from jaxtrack.errors import InputError
from jaxtrack.protocols import Protocol, Result, Start, get_benchmark
from jaxtrack.storage.files import read_text

DECIMALS = 4


class MissingResultError(InputError):
    """A directory has no results of the requested protocol for a sequence."""


def get_result_path(sequence: str, start: Start, repetition: int, nested: bool) -> Path:
    """Return the path below `results/`. `nested` gives each sequence a directory, as repetitions and VOT need."""
    if start.label:
        suffix = f"_{repetition + 1:03d}" if repetition else ""
        return Path(sequence, f"{sequence}_{start.label}{suffix}.txt")
    return Path(sequence, f"{sequence}_{repetition + 1:03d}.txt") if nested else Path(f"{sequence}.txt")


def _get_origin_offset(origin: int) -> Floats:
    return np.array([origin, origin, 0, 0], float)


def round_as_stored(boxes: Floats, origin: int) -> Floats:
    """Return the boxes as reading their file would, so that scores do not depend on whether results were written."""
    return np.round(boxes + _get_origin_offset(origin), DECIMALS) - _get_origin_offset(origin)


def format_result(result: Result, origin: int, coded: bool = False, separator: str = ",") -> str:
    rows = np.round(result.boxes + _get_origin_offset(origin), DECIMALS).tolist()
    return "".join(
        (str(status) if coded and status != Status.TRACKED else separator.join(f"{value:.10g}" for value in row)) + "\n"
        for row, status in zip(rows, result.status.tolist())
    )


def make_result(
    path: Path, rows: VotRows, sequence: Sequence, start: Start, repetition: int, dataset: Dataset
) -> Result:
    expected = len(start.get_frame_indices(sequence))
    if get_benchmark(dataset).truncates_results:
        rows = VotRows(rows.boxes[:expected], None, rows.status[:expected])
    video = getattr(sequence.frames, "parent", ())
    if len(rows.boxes) == len(video) > expected == len(sequence) and get_benchmark(dataset).accepts_whole_video:
        span = slice(sequence.images.first, sequence.images.first + expected)
        rows = VotRows(rows.boxes[span], None, rows.status[span])
    if len(rows.boxes) != expected:
        raise InputError(f"{path}: has {len(rows.boxes)} rows, but {sequence.name} needs {expected}")
    polygons = None if rows.polygons is None else rows.polygons - dataset.origin
    return Result(start, repetition, rows.boxes - _get_origin_offset(dataset.origin), rows.status, polygons)


def as_tracked_rows(boxes: Floats) -> VotRows:
    return VotRows(boxes, None, np.full(len(boxes), int(Status.TRACKED)))


def read_result(
    path: Path, sequence: Sequence, start: Start, repetition: int, dataset: Dataset, protocol: Protocol
) -> Result:
    """Read one run of any tracker. Raises InputError if the file is malformed, or does not fit `protocol`."""
    rows = (
        read_vot_rows(path)
        if protocol.vot_experiment or get_benchmark(dataset).has_vot_results
        else as_tracked_rows(read_boxes(path))
    )
    if not protocol.reset_rule and (rows.status == Status.FAILED).any():
        raise MissingResultError(f"{path}: comes from a run with resets, which only the protocol vot-reset can score")
    if protocol.reset_rule and Status.STARTED not in rows.status:
        raise MissingResultError(f"{path}: has none of VOT's status codes, so it does not come from a run with resets")
    return make_result(path, rows, sequence, start, repetition, dataset)


def read_vot_confidence(result_path: Path, row_count: int) -> Floats | None:
    """Return the confidences that vot-toolkit stores beside a result, or None if there is no such file."""
    path = result_path.with_name(f"{result_path.stem}_confidence.value")
    if not path.exists():
        return None
    lines = read_text(path).splitlines()
    if len(lines) != row_count:
        raise InputError(f"{path}: has {len(lines)} rows, expected {row_count}")
    return np.array([parse_row(path, number, [line.strip() or "0"], [1])[0] for number, line in enumerate(lines, 1)])
