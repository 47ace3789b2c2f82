"""VOT's scores: with resets (2016 to 2019), unsupervised, and from anchors (2020 on)."""

from functools import partial

import numpy as np

from jaxtrack.arrays import AnyArray, Floats
from jaxtrack.datasets.records import Sequence
from jaxtrack.datasets.regions import box_to_polygon, compute_pixel_overlap, count_row_pixels, round_polygons
from jaxtrack.datasets.status import Status
from jaxtrack.protocols.metrics import Curve, MetricSums, Result, Scorer, Summary, divide_or_nan
from jaxtrack.protocols.one_pass import accumulate_overlaps, summarize_overlaps
from jaxtrack.protocols.starts import ResetRule
from jaxtrack.runtime.limits import MAX_FRAME_SIDE

TAGS = ("camera_motion", "illum_change", "motion_change", "size_change", "occlusion")
ANCHOR_RANGE = 115, 755
_BURN_IN = 10
_CURVE_LENGTH = 1000
_GRACE_FRAMES = 10
_LOW_OVERLAP = 0.1


def _has_no_overlap(box: AnyArray, ground_truth: AnyArray, frame_size: AnyArray) -> AnyArray:
    """Return True if `box` shares no pixel with the polygon `ground_truth`. It can be traced by JAX."""
    row_indices = box.__array_namespace__().arange(MAX_FRAME_SIDE)
    polygons = round_polygons(box_to_polygon(box)), round_polygons(ground_truth)
    intersections, _ = count_row_pixels(*polygons, row_indices, frame_size[0])
    return ~((intersections > 0) & (row_indices < frame_size[1])).any()


RESET_RULE = ResetRule(_has_no_overlap, restart_delay=5)


def compute_overlaps(sequence: Sequence, result: Result, python_toolkit: bool = False) -> tuple[Floats, Floats]:
    """Return two arrays (rows,), with 0 on rows that hold a code: within the frame, and with one more column and row.

    The official accuracy uses the second, and every other metric the first.
    """
    boxes = np.round(result.boxes) if python_toolkit else result.boxes
    polygons = box_to_polygon(boxes) if result.polygons is None else result.polygons
    rounds_boxes = python_toolkit and sequence.polygons is None  # it rounds a rectangle's size, not its far corner
    regions = box_to_polygon(np.round(sequence.boxes)) if rounds_boxes else sequence.regions
    both = np.stack([polygons, regions[result.start.get_frame_indices(sequence)]])
    both = np.round(both) if python_toolkit else both
    (width, height) = sequence.size
    tracked = result.status == Status.TRACKED
    within = np.zeros(len(boxes))
    within[tracked] = compute_pixel_overlap(both[0, tracked], both[1, tracked], (width, height), python_toolkit)
    beyond = within.copy()
    at_edge = tracked & (both + 1 > sequence.size).any((0, 2, 3))
    beyond[at_edge] = compute_pixel_overlap(both[0, at_edge], both[1, at_edge], (width + 1, height + 1), python_toolkit)
    return within, beyond


def _compute_expected_overlap(segment: Floats, failed: bool, lengths: int) -> Floats:
    """(2, lengths): a segment's mean overlap on its frames 2...L for each L from 2, and whether it counts there."""
    sums = np.cumsum(np.pad(segment[1 : lengths + 1], (0, max(lengths + 1 - len(segment), 0))))
    counts = failed | (np.arange(lengths) < len(segment) - 1)
    return np.stack([sums / np.arange(1, lengths + 1), np.ones(lengths)]) * counts


def _compute_eao(sums: MetricSums, lengths: tuple[int, int] | None) -> tuple[dict[str, float], dict[str, Curve]]:
    """The EAO is omitted without a range, and NaN if the runs are too short for some length in the range."""
    expected = divide_or_nan(*sums["expected"])
    metrics = {"eao": expected[lengths[0] - 2 : lengths[1] - 1].mean()} if lengths else {}
    return metrics, {"eao": Curve(np.arange(len(expected)) + 2.0, expected)}


def _sum_accuracy(values: Floats, started: Floats) -> Floats:
    """(2,): sum and count over frames of the repetitions' mean overlap, both (repetitions, frames), after burn-in."""
    start_counts = np.cumsum(started, axis=1)
    is_burn_in = start_counts > np.pad(start_counts, [(0, 0), (_BURN_IN, 0)])[:, : start_counts.shape[1]]
    is_counted = np.isfinite(values) & ~is_burn_in
    means = divide_or_nan(np.where(is_counted, values, 0).sum(0), is_counted.sum(0))
    return np.array([np.nansum(means), np.isfinite(means).sum()])


def _accumulate_reset(sequence: Sequence, results: list[Result], lengths: int) -> MetricSums:
    status = np.stack([result.status for result in results])
    expected = np.zeros((2, lengths))
    for_eao, values = np.stack([compute_overlaps(sequence, result) for result in results], axis=1)
    for result, per_frame in zip(results, for_eao):
        starts = np.flatnonzero(result.status == Status.STARTED)
        # A failure that is too late for a restart does not count here.
        for index, segment in enumerate(np.split(per_frame, starts)[1:]):
            expected += _compute_expected_overlap(segment, index + 1 < len(starts), lengths) / len(results)
    values[(status != Status.TRACKED) | ~sequence.present] = np.nan
    started = status == Status.STARTED
    failures = (status == Status.FAILED).mean(0)
    tags = [sequence.tags.get(name, np.zeros(len(sequence), bool)) for name in TAGS]
    tags.append(~np.any(tags, axis=0))
    return {
        "expected": expected,
        "accuracy": _sum_accuracy(values, started),
        "failures": np.array([failures.sum(), len(sequence)]),
        "tag_frames": np.sum(tags, axis=1, dtype=float),
        "tag_failures": np.array(tags) @ failures,
        "tag_accuracy": np.stack([_sum_accuracy(values[:, tag], started[:, tag]) for tag in tags], axis=1),
    }


def _summarize_reset(sums: MetricSums, eao_range: tuple[int, int] | None) -> Summary:
    metrics, curves = _compute_eao(sums, eao_range)
    frames = sums["tag_frames"]
    accuracies = divide_or_nan(*sums["tag_accuracy"])
    metrics |= {
        "accuracy": divide_or_nan(*sums["accuracy"]),
        "accuracy_tag_weighted": divide_or_nan(np.nansum(frames * accuracies), frames[np.isfinite(accuracies)].sum()),
        "failures": divide_or_nan(frames @ sums["tag_failures"], frames.sum()),
        "failures_total": sums["failures"][0],
        "failures_per_100": 100 * divide_or_nan(*sums["failures"]),
    }
    return Summary(metrics, curves)


def make_reset_scorer(eao_range: tuple[int, int] | None) -> Scorer:
    eao = (
        "EAO over lengths {} to {}".format(*eao_range)
        if eao_range
        else "no EAO, as this set states no range of lengths"
    )
    return Scorer(
        f"VOT's official reset rules: pixel-counting overlap; accuracy after a burn-in of {_BURN_IN} frames; {eao}",
        "eao" if eao_range else "failures_total",
        partial(_accumulate_reset, lengths=max(_CURVE_LENGTH, *eao_range or [0])),
        partial(_summarize_reset, eao_range=eao_range),
    )


def _accumulate_unsupervised(sequence: Sequence, results: list[Result]) -> MetricSums:
    per_frame = np.stack([compute_overlaps(sequence, result)[1] for result in results])
    per_frame[:, 0] = 0
    return accumulate_overlaps(per_frame[:, sequence.present].ravel())


UNSUPERVISED = Scorer(
    "VOT's official unsupervised rules: pixel-counting overlap, pooled over all frames, with the first as 0",
    "ao",
    _accumulate_unsupervised,
    summarize_overlaps,
)


def count_frames_before_failure(values: Floats, present: Floats) -> int:
    """A run fails at the first of ten consecutive frames whose target is present and whose overlap is at most 0.1."""
    low = np.convolve((values <= _LOW_OVERLAP) & present, np.ones(_GRACE_FRAMES, int))[: len(values)] == _GRACE_FRAMES
    return int(low.argmax()) + 1 - _GRACE_FRAMES if low.any() else len(values)


def _accumulate_anchors(sequence: Sequence, results: list[Result], lengths: int) -> MetricSums:
    expected = np.zeros((2, lengths))
    accuracy = np.zeros(2)
    row_count = 0
    for result in results:
        values, _ = compute_overlaps(sequence, result, python_toolkit=True)
        tracked_count = count_frames_before_failure(values, sequence.present[result.start.get_frame_indices(sequence)])
        values[tracked_count:] = 0
        segment = _compute_expected_overlap(values, tracked_count < len(values), lengths)
        # Past a failed run's end, vot-toolkit divides by one frame fewer.
        beyond = np.arange(max(len(values), 2), lengths + 1)
        segment[0, beyond - 1] *= beyond / (beyond - 1)
        expected += segment
        accuracy += [values.sum(), tracked_count]
        row_count += len(values)
    return {
        "expected": expected,
        "accuracy": accuracy,
        "robustness": np.array([accuracy[1] / row_count, 1]) * len(sequence),
    }


def _summarize_anchors(sums: MetricSums, eao_range: tuple[int, int]) -> Summary:
    metrics, curves = _compute_eao(sums, (eao_range[0] + 1, eao_range[1]))  # vot-toolkit counts lengths from 0
    return Summary(metrics | {name: divide_or_nan(*sums[name]) for name in ("accuracy", "robustness")}, curves)


def make_anchor_scorer(eao_range: tuple[int, int]) -> Scorer:
    return Scorer(
        f"vot-toolkit's anchor rules, with masks as boxes: a run fails after {_GRACE_FRAMES} frames of overlap up to "
        f"{_LOW_OVERLAP}; EAO over lengths {eao_range[0]} to {eao_range[1]}",
        "eao",
        partial(_accumulate_anchors, lengths=max(_CURVE_LENGTH, *eao_range)),
        partial(_summarize_anchors, eao_range=eao_range),
    )
