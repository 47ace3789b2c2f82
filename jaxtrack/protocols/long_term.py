"""VOT's long-term scores: precision and recall over thresholds on the tracker's confidence."""

from collections.abc import Iterable

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.datasets.records import Sequence
from jaxtrack.protocols.metrics import Curve, MetricSums, Result, Scorer, Summary, divide_or_nan
from jaxtrack.protocols.vot import compute_overlaps

_THRESHOLD_COUNT = 100


def _get_confidence(result: Result) -> Floats:
    """Return (rows,). As in vot-toolkit, the first row has 0. A tracker that reports none is always confident."""
    confidence = np.ones(len(result.boxes)) if result.confidence is None else result.confidence
    return np.r_[0, confidence[1:]]


def _select_thresholds(results: Iterable[Result]) -> Floats:
    """Return descending thresholds at evenly spaced ranks of all confidences, between infinity and its negative."""
    values = np.concatenate([[], *map(_get_confidence, results)])
    values = np.sort(values[~np.isnan(values)])[::-1]
    count = _THRESHOLD_COUNT - 2
    if len(values) > count:
        margin = len(values) // count
        values = values[
            np.round(np.linspace(margin, len(values) - margin, count)).astype(int).clip(max=len(values) - 1)
        ]
    return np.r_[np.inf, values, -np.inf]


def _compute_curves(sequence: Sequence, result: Result, thresholds: Floats) -> Floats:
    """Return (2, thresholds): precision and recall."""
    overlaps = np.where(sequence.present, compute_overlaps(sequence, result, python_toolkit=True)[0], 0)
    overlaps[0] = 0
    is_reported = _get_confidence(result) >= thresholds[:, None]
    totals = is_reported @ overlaps
    precision = np.nan_to_num(divide_or_nan(totals, is_reported.sum(1)), nan=1)
    return np.stack([precision, totals / sequence.present.sum()])


def _summarize(sums: MetricSums) -> Summary:
    precision, recall = divide_or_nan(sums["curves"], sums["sequences"])
    f_score = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    best = f_score.argmax()
    metrics = {"f_score": f_score[best], "tracking_precision": precision[best], "tracking_recall": recall[best]}
    curves = {"precision_recall": Curve(recall, precision), "f_score": Curve(np.linspace(0, 1, len(f_score)), f_score)}
    return Summary(metrics, curves)


def _calibrate(results: Iterable[Result]) -> Scorer:
    thresholds = _select_thresholds(results)

    def accumulate(sequence: Sequence, runs: list[Result]) -> MetricSums:
        curves = np.mean([_compute_curves(sequence, result, thresholds) for result in runs], axis=0)
        return {"curves": curves, "sequences": np.array(1.0)}

    description = (
        "vot-toolkit's long-term rules: overlap on the frames above a confidence threshold, at the one of "
        f"{_THRESHOLD_COUNT} with the best F-score; sequences weigh equally"
    )
    return Scorer(description, "f_score", accumulate, _summarize, _calibrate)


LONG_TERM = _calibrate([])
