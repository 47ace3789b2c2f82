"""The per-sequence parts of a report: which trackers kept the target, and where they lost it."""

from collections.abc import Callable, Iterator
from itertools import batched

import cv2
import numpy as np

from jaxtrack.arrays import Floats, Image
from jaxtrack.boxes import iou
from jaxtrack.datasets import Sequence
from jaxtrack.datasets.status import Status
from jaxtrack.media.drawing import GROUND_TRUTH_COLOR, TRACK_COLORS, draw_box
from jaxtrack.protocols import METRICS, Result, Scores
from jaxtrack.protocols.metrics import Curve, divide_or_nan
from jaxtrack.protocols.one_pass import compute_errors
from jaxtrack.protocols.vot import count_frames_before_failure
from jaxtrack.report import plots
from jaxtrack.report.grouping import Group
from jaxtrack.report.page import Part, Thumbnail
from jaxtrack.report.tables import Table, format_metric

_MAX_ERROR_PANELS = 9
_TIMELINES_PER_FIGURE = 12
_COMPARED_SEQUENCE_COUNT = 4
_COMPARED_TRACKER_COUNT = 6
_MAX_WORST_STRIPS = 12
_WORST_COUNT = 3
_THUMBNAIL_WIDTH = 280
_WHITE = (255, 255, 255)


def _find_failure_row(scores: Scores, sequence: Sequence, result: Result) -> int | None:
    if scores.protocol.reset_rule:
        return next(iter(np.flatnonzero(result.status == Status.FAILED).tolist()), None)
    frame_indices = result.start.get_frame_indices(sequence)
    labeled = np.flatnonzero(sequence.present[frame_indices])[1:]
    overlaps = np.nan_to_num(iou(result.boxes, sequence.boxes[frame_indices]))[labeled]
    tracked_count = count_frames_before_failure(overlaps, np.ones(len(labeled), bool))
    return int(labeled[tracked_count]) if tracked_count < len(labeled) else None


def _get_sequence_metric(scores: Scores) -> str:
    """Return the primary metric, or a substitute for EAO, which one sequence seldom supports."""
    if scores.scorer.primary_metric != "eao":
        return scores.scorer.primary_metric
    return "failures_total" if scores.protocol.reset_rule else "robustness"


def _sort_worst_first(*all_scores: Scores) -> list[Sequence]:
    metric = _get_sequence_metric(all_scores[0])
    sign = METRICS[metric].sign
    return sorted(
        all_scores[0].scored,
        key=lambda sequence: sign * sum(scores.sequences[sequence.name].get(metric, 0) for scores in all_scores),
    )


def _make_sequence_grid(group: Group) -> Part:
    first = next(iter(group.values()))
    metric = _get_sequence_metric(first)

    def format_cell(scores: Scores, sequence: Sequence) -> str:
        successes = [_find_failure_row(scores, sequence, result) is None for result in scores.results[sequence.name]]
        mark = " ✓" if all(successes) else f" ({sum(successes)} of {len(successes)})" if any(successes) else ""
        return format_metric(metric, scores.sequences[sequence.name].get(metric)) + mark

    rows = [[sequence.name, *(format_cell(scores, sequence) for scores in group.values())] for sequence in first.scored]
    rows.append(
        ["Tracked to the end", *(str(sum(cell.endswith("✓") for cell in column)) for column in list(zip(*rows))[1:])]
    )
    rule = (
        "never failed" if first.protocol.reset_rule else "never had an IoU of 0.1 or less on 10 labeled frames in a row"
    )
    text = f"{METRICS[metric].title}. ✓ is tracked to the end: in every run, the tracker {rule}."
    text += " Where that holds for only some runs, their number is in brackets."
    return Part("Sequences", text, Table(["Sequence", *group], rows))


def _average_runs(scores: Scores, sequence: Sequence, measure: Callable[[Result, Floats], Floats]) -> Curve:
    """Return `measure(result, ground_truth)` on each frame of `sequence`, averaged over the runs where it is finite."""
    sums, counts = np.zeros((2, len(sequence)))
    for result in scores.results[sequence.name]:
        frame_indices = result.start.get_frame_indices(sequence)
        values = measure(result, np.where(sequence.present[:, None], sequence.boxes, np.nan)[frame_indices])
        is_counted = np.isfinite(values)
        is_counted[0] = False  # the first box is given, and some toolkits write it in another form
        sums[frame_indices[is_counted]] += values[is_counted]
        counts[frame_indices[is_counted]] += 1
    return Curve(np.arange(len(sequence), dtype=float), divide_or_nan(sums, counts))


def compute_error_curve(scores: Scores, sequence: Sequence) -> Curve:
    """Return the center error on each frame of `sequence`, averaged over its runs. It is NaN without a label."""
    return _average_runs(scores, sequence, lambda result, labels: compute_errors(result.boxes, labels).distance)


def _get_confidence(result: Result, ground_truth: Floats) -> Floats:
    confidence = np.nan if result.confidence is None else result.confidence
    return np.where(result.status == Status.SKIPPED, np.nan, confidence)


def _make_timelines(group: Group, styles: dict[str, int]) -> Part:
    def make_timeline(sequence: Sequence) -> plots.Timeline:
        overlaps, confidences = (
            [plots.Line(name, styles[name], _average_runs(scores, sequence, measure)) for name, scores in group.items()]
            for measure in (lambda result, labels: iou(result.boxes, labels), _get_confidence)
        )
        return plots.Timeline(overlaps, confidences, ~sequence.present)

    pages = batched(next(iter(group.values())).scored, _TIMELINES_PER_FIGURE)
    figures = {
        f"Overlap and confidence {number}": plots.plot_timelines(
            {sequence.name: make_timeline(sequence) for sequence in page}
        )
        for number, page in enumerate(pages, 1)
    }
    text = (
        "The mean of each tracker's runs. Gray frames have no visible target. Imported results may lack a confidence."
    )
    return Part("Overlap and confidence over time", text, figures=figures)


def _make_error_plots(group: Group, styles: dict[str, int]) -> Part:
    sequences = _sort_worst_first(*group.values())
    panels = {
        sequence.name: [
            plots.Line(name, styles[name], compute_error_curve(scores, sequence)) for name, scores in group.items()
        ]
        for sequence in sequences[:_MAX_ERROR_PANELS]
    }
    description = (
        f"The {_MAX_ERROR_PANELS} hardest of {len(sequences)} sequences"
        if len(sequences) > _MAX_ERROR_PANELS
        else "Hardest sequence first"
    )
    return Part(
        "Error per frame",
        f"{description}; the mean of each tracker's runs.",
        figures={"Error per frame": plots.plot_error_per_frame(panels)},
    )


def _draw_thumbnail(
    sequence: Sequence, frame_index: int, boxes: list[tuple[Floats, tuple[int, ...]]], label_color: tuple[int, ...]
) -> Image:
    scale = _THUMBNAIL_WIDTH / max(sequence.images.size)
    image = cv2.resize(sequence.images.read(frame_index), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    for box, color in boxes:
        draw_box(image, box * scale, color)
    draw_box(image, sequence.boxes[frame_index] * scale, label_color, thickness=1)
    return image


def _get_box(scores: Scores, sequence: Sequence, frame_index: int) -> Floats:
    """Return the box of the first run that covers the frame, or NaN."""
    for result in scores.results[sequence.name]:
        if len(rows := np.flatnonzero(result.start.get_frame_indices(sequence) == frame_index)):
            return result.boxes[rows[0]]
    return np.full(4, np.nan)


def _make_side_by_side(group: Group, styles: dict[str, int]) -> list[Part]:
    """Draw the best trackers that differ in color, on the sequences where their scores differ most."""
    colors: dict[str, tuple[int, ...]] = {}
    for name in group:
        if len(colors) < _COMPARED_TRACKER_COUNT and plots.get_color(styles[name]) not in colors.values():
            colors[name] = plots.get_color(styles[name])
    first = next(iter(group.values()))
    metric = _get_sequence_metric(first)
    sequences = [sequence for sequence in first.scored if sequence.frames is not None]
    sequences.sort(
        key=lambda sequence: -np.std([group[name].sequences[sequence.name].get(metric, 0) for name in colors])
    )

    def make_thumbnail(sequence: Sequence, index: int) -> Thumbnail:
        boxes = [(_get_box(group[name], sequence, index), color) for name, color in reversed(colors.items())]
        return Thumbnail(_draw_thumbnail(sequence, index, boxes, _WHITE), f"frame {index}")

    strips = {
        sequence.name: [
            make_thumbnail(sequence, index) for index in sorted({(len(sequence) - 1) * k // 4 for k in range(1, 5)})
        ]
        for sequence in sequences[:_COMPARED_SEQUENCE_COUNT]
    }
    text = "The best trackers, on the sequences where their scores differ most. The ground truth is white."
    return (
        [Part("Trackers on the same frames", text, strips=strips, legend=colors)] if strips and len(group) > 1 else []
    )


def _make_thumbnails(sequence: Sequence, result: Result, failure_row: int) -> Iterator[Thumbnail]:
    frame_indices = result.start.get_frame_indices(sequence)
    for row in sorted(
        {int(np.clip(row, 0, len(frame_indices) - 1)) for row in (0, failure_row - 5, failure_row, failure_row + 10)}
    ):
        image = _draw_thumbnail(
            sequence, int(frame_indices[row]), [(result.boxes[row], TRACK_COLORS[0])], GROUND_TRUTH_COLOR
        )
        yield Thumbnail(image, f"frame {frame_indices[row]}" + (", lost here" if row == failure_row else ""))


def _make_worst_sequences(group: Group) -> Part:
    rows = []
    strips: dict[str, list[Thumbnail]] = {}
    for name, scores in group.items():
        metric = _get_sequence_metric(scores)
        for sequence in _sort_worst_first(scores)[:_WORST_COUNT]:
            failures = (
                (result, _find_failure_row(scores, sequence, result)) for result in scores.results[sequence.name]
            )
            result, failure_row = next(((result, row) for result, row in failures if row is not None), (None, 0))
            failure_frame = "never" if result is None else str(result.start.get_frame_indices(sequence)[failure_row])
            rows.append(
                [name, sequence.name, format_metric(metric, scores.sequences[sequence.name].get(metric)), failure_frame]
            )
            if result and sequence.frames is not None and len(strips) < _MAX_WORST_STRIPS:
                strips[f"{name} on {sequence.name}"] = list(_make_thumbnails(sequence, result, failure_row))
    text = f"Each tracker's {_WORST_COUNT} worst sequences. The ground truth is green, and the tracker yellow."
    return Part(
        "Worst sequences",
        text,
        Table(["Tracker", "Sequence", METRICS[metric].title, "Lost at frame"], rows),
        strips=strips,
    )


def make_sequence_parts(group: Group, styles: dict[str, int]) -> list[Part]:
    return [
        _make_sequence_grid(group),
        *_make_side_by_side(group, styles),
        _make_timelines(group, styles),
        _make_error_plots(group, styles),
        _make_worst_sequences(group),
    ]
