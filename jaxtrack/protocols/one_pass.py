"""Scorers for runs without resets. The benchmarks share the curves, and differ in which frames count and how."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxtrack.arrays import Flags, Floats
from jaxtrack.boxes import has_area, iou
from jaxtrack.datasets.records import Sequence
from jaxtrack.protocols.metrics import (
    Curve,
    MetricSums,
    Result,
    Scorer,
    Summary,
    count_within_thresholds,
    divide_or_nan,
)

OVERLAP_THRESHOLDS = np.linspace(0, 1, 21)
FINE_OVERLAP_THRESHOLDS = np.linspace(0, 1, 101)
PIXEL_THRESHOLDS = np.arange(51.0)
NORMALIZED_THRESHOLDS = np.arange(51) / 100


class FrameErrors(NamedTuple):
    """Per frame, each (frames,). NaN never counts as a hit."""

    overlap: Floats
    distance: Floats
    normalized: Floats


def compute_errors(boxes: Floats, ground_truth: Floats) -> FrameErrors:
    dx, dy = (
        boxes[:, axis] - ground_truth[:, axis] + (boxes[:, axis + 2] - ground_truth[:, axis + 2]) / 2 for axis in (0, 1)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        normalized = np.sqrt((dx / ground_truth[:, 2]) ** 2 + (dy / ground_truth[:, 3]) ** 2)
    return FrameErrors(iou(boxes, ground_truth), np.sqrt(dx**2 + dy**2), normalized)


def fill_invalid_boxes(result: Result, ground_truth: Floats, keep_first: bool = False) -> Floats:
    """Apply OTB's repairs: the first row is the ground truth, and an invalid row repeats the previous one."""
    first = result.boxes[:1] if keep_first and has_area(result.boxes[0]) else ground_truth[:1]
    boxes = np.concatenate([first, result.boxes[1:]])
    is_valid = has_area(boxes)
    return boxes if is_valid.all() else boxes[np.maximum.accumulate(np.where(is_valid, np.arange(len(boxes)), 0))]


def _pool_results(
    sequence: Sequence, results: list[Result], repair: Callable[[Result, Floats], Floats]
) -> tuple[Floats, Floats, Floats]:
    """Return the boxes of all runs, the ground truth of each row, and its frame index."""
    frame_indices = [result.start.get_frame_indices(sequence) for result in results]
    ground_truths = [sequence.boxes[indices] for indices in frame_indices]
    return (
        np.concatenate(list(map(repair, results, ground_truths))),
        np.concatenate(ground_truths),
        np.concatenate(frame_indices),
    )


def _sum_mean(values: Floats, is_counted: Flags) -> Floats:
    """Return (2,): a sequence's mean and 1, or zeros if no frame counts. Summing these weights sequences equally."""
    return np.array([values[is_counted].mean(), 1.0]) if is_counted.any() else np.zeros(2)


def _compute_curves(
    errors: FrameErrors, is_counted: Flags, frame_count: int, unannotated_count: int = 0, inclusive: bool = False
) -> dict[str, Floats]:
    """Return a sequence's three curves as fractions of `frame_count`. Unannotated frames pass every precision test."""
    weight = 1 / frame_count if frame_count else 0
    return {
        "sequences": np.array(float(frame_count > 0)),
        "success": weight
        * count_within_thresholds(-errors.overlap[is_counted], -OVERLAP_THRESHOLDS[::-1], inclusive=inclusive)[::-1],
        "precision": weight
        * (count_within_thresholds(errors.distance[is_counted], PIXEL_THRESHOLDS) + unannotated_count),
        "norm_precision": weight
        * (count_within_thresholds(errors.normalized[is_counted], NORMALIZED_THRESHOLDS) + unannotated_count),
    }


def _accumulate(sequence: Sequence, results: list[Result], *, otb_rules: bool, keep_first: bool = False) -> MetricSums:
    boxes, ground_truth, frame_indices = _pool_results(
        sequence, results, partial(fill_invalid_boxes, keep_first=keep_first)
    )
    errors = compute_errors(boxes, ground_truth)
    present = sequence.present[frame_indices]
    if otb_rules:
        # The toolkit treats a label as missing if any of its 1-based values is not positive.
        valid = has_area(ground_truth) & (ground_truth[:, 0] > -1) & (ground_truth[:, 1] > -1)
        is_absent = np.zeros_like(valid) if sequence.absent is None else sequence.absent[frame_indices]
        sums = _compute_curves(
            errors, valid & ~is_absent, len(ground_truth), unannotated_count=int((~valid & ~is_absent).sum())
        )
    else:
        sums = _compute_curves(errors, present, int(present.sum()))
    is_key_frame = (
        present & sequence.tags["key_frame"][frame_indices] if "key_frame" in sequence.tags else np.zeros_like(present)
    )
    means = {
        "mean_iou": (errors.overlap, present),
        "center_error": (errors.distance, present),
        "center_error_keyframes": (errors.distance, is_key_frame),
    }
    return {**sums, **{name: _sum_mean(*values) for name, values in means.items()}}


def _summarize(sums: MetricSums) -> Summary:
    axes = {"success": OVERLAP_THRESHOLDS, "precision": PIXEL_THRESHOLDS, "norm_precision": NORMALIZED_THRESHOLDS}
    curves = {name: Curve(x, divide_or_nan(sums[name], sums["sequences"])) for name, x in axes.items()}
    metrics = {
        "success_auc": curves["success"].y.mean(),
        "precision_20px": curves["precision"].y[20],
        "norm_precision": curves["norm_precision"].y[20],
        **{
            name: divide_or_nan(*sums[name])
            for name in ("mean_iou", "center_error", "center_error_keyframes")
            if name in sums
        },
    }
    return Summary(metrics, curves)


def _accumulate_trackingnet(sequence: Sequence, results: list[Result]) -> MetricSums:
    boxes, ground_truth, frame_indices = _pool_results(
        sequence, results, lambda result, ground_truth: np.concatenate([ground_truth[:1], result.boxes[1:]])
    )
    present = sequence.present[frame_indices]
    errors = compute_errors(np.round(boxes), np.round(ground_truth))
    sums = _compute_curves(errors, present, int(present.sum()), inclusive=True)
    for name, distances, limit in [("precision", errors.distance, 50), ("norm_precision", errors.normalized, 0.5)]:
        sums[f"{name}_21"] = count_within_thresholds(distances[present], limit * OVERLAP_THRESHOLDS) / max(
            present.sum(), 1
        )
    return sums


def _summarize_trackingnet(sums: MetricSums) -> Summary:
    metrics, curves = _summarize(sums)
    for name, curve in [("success", "success"), ("precision", "precision_21"), ("norm_precision", "norm_precision_21")]:
        metrics[f"{name}_auc"] = np.trapezoid(divide_or_nan(sums[curve], sums["sequences"]), OVERLAP_THRESHOLDS)
    return Summary(metrics, curves)


def _clip_boxes(boxes: Floats, size: tuple[int, int]) -> Floats:
    corner = np.clip(boxes[:, :2], 0, size)
    return np.hstack([corner, np.clip(boxes[:, 2:], 0, size - corner)])


def _accumulate_got10k(sequence: Sequence, results: list[Result]) -> MetricSums:
    boxes, ground_truth, frame_indices = _pool_results(sequence, results, lambda result, ground_truth: result.boxes)
    is_counted = np.isfinite(ground_truth[:, 0]) & np.concatenate(
        [np.arange(len(result.boxes)) > 0 for result in results]
    )
    if sequence.absent is not None:
        is_counted &= ~sequence.absent[frame_indices]
    return accumulate_overlaps(
        np.nan_to_num(iou(_clip_boxes(boxes, sequence.size), _clip_boxes(ground_truth, sequence.size)))[is_counted]
    )


def accumulate_overlaps(overlaps: Floats) -> MetricSums:
    return {
        "overlap": np.array([overlaps.sum(), len(overlaps)]),
        "above": len(overlaps) - count_within_thresholds(overlaps, FINE_OVERLAP_THRESHOLDS),
    }


def summarize_overlaps(sums: MetricSums) -> Summary:
    above = divide_or_nan(sums["above"], sums["overlap"][1])
    return Summary(
        {"ao": divide_or_nan(*sums["overlap"]), "sr50": above[50], "sr75": above[75]},
        {"overlap": Curve(FINE_OVERLAP_THRESHOLDS, above)},
    )


_CURVES = "success is IoU > t over 21 thresholds; sequences weigh equally"
OTB = Scorer(
    f"OTB's official rules: {_CURVES}; a frame without a valid label misses on success and hits on precision",
    "success_auc",
    partial(_accumulate, otb_rules=True),
    _summarize,
)
LASOT = Scorer(
    f"LaSOT's official rules: {_CURVES}; absent frames are misses; normalized precision is read at 0.2",
    "success_auc",
    OTB.accumulate,
    _summarize,
)
GENERIC = Scorer(
    f"OTB's curves with absent frames left out: {_CURVES}",
    "success_auc",
    partial(_accumulate, otb_rules=False),
    _summarize,
)
BABENKO = Scorer(
    "Babenko's rules: center error against labels interpolated between key frames; clips weigh equally",
    "center_error",
    partial(_accumulate, otb_rules=False, keep_first=True),
    _summarize,
)
TRACKINGNET = Scorer(
    "TrackingNet's devkit rules: whole-pixel boxes, IoU >= t, areas by the trapezoid rule; sequences weigh equally",
    "success_auc",
    _accumulate_trackingnet,
    _summarize_trackingnet,
)
GOT10K = Scorer(
    "GOT-10k's rules: boxes clipped to the image; frames pooled, without the first or those where the target is absent",
    "ao",
    _accumulate_got10k,
    summarize_overlaps,
)
