"""Each metric's name and direction, and the types that a benchmark's scorer is built from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxtrack.arrays import Floats, Ints
from jaxtrack.datasets.records import Sequence
from jaxtrack.protocols.starts import Start


class Metric(NamedTuple):
    title: str
    higher_is_better: bool = True
    decimals: int = 3

    @property
    def sign(self) -> int:
        """The factor that makes a higher value better."""
        return 1 if self.higher_is_better else -1


METRICS = {
    "success_auc": Metric("Success AUC"),
    "precision_20px": Metric("Precision at 20 px"),
    "norm_precision": Metric("Normalized precision at 0.2"),
    "precision_auc": Metric("Precision AUC"),
    "norm_precision_auc": Metric("Normalized precision AUC"),
    "mean_iou": Metric("Mean IoU"),
    "center_error": Metric("Center error (px)", False, 1),
    "center_error_keyframes": Metric("Center error on key frames (px)", False, 1),
    "ao": Metric("Average overlap"),
    "sr50": Metric("Success rate at 0.5"),
    "sr75": Metric("Success rate at 0.75"),
    "f_score": Metric("F-score"),
    "tracking_precision": Metric("Tracking precision"),
    "tracking_recall": Metric("Tracking recall"),
    "eao": Metric("EAO"),
    "accuracy": Metric("Accuracy"),
    "accuracy_tag_weighted": Metric("Accuracy, tag-weighted"),
    "robustness": Metric("Robustness"),
    "failures": Metric("Failures, tag-weighted", False, 2),
    "failures_total": Metric("Failures in all", False, 1),
    "failures_per_100": Metric("Failures per 100 frames", False),
}


class Result(NamedTuple):
    """One run on one sequence, in running order."""

    start: Start
    repetition: int
    boxes: Floats  # (rows, 4), 0-based; NaN where the status is not TRACKED and the file gave only a code
    status: Ints  # (rows,)
    polygons: Floats | None = None  # (rows, 4, 2), from a tracker that reports rotated boxes
    confidence: Floats | None = None  # (rows,); read from files only where it is used
    seconds: Floats | None = None  # (rows,); likewise


class Curve(NamedTuple):
    x: Floats
    y: Floats


class Summary(NamedTuple):
    metrics: dict[str, Any]  # numbers; NaN where there was nothing to average
    curves: dict[str, Curve]


MetricSums = Mapping[str, Floats]


@dataclass(frozen=True)
class Scorer:
    """A benchmark's scoring rules.

    `accumulate` reduces one sequence's results to sums, and `summarize` turns sums into metrics. Sums are additive, so
    the same code scores a sequence, a dataset, an attribute's subset and a bootstrap sample.
    """

    description: str
    primary_metric: str
    accumulate: Callable[[Sequence, list[Result]], MetricSums]
    summarize: Callable[[MetricSums], Summary]
    calibrate: Callable[[Iterable[Result]], "Scorer"] | None = None  # if the rules depend on all the results


def divide_or_nan(total: Floats | float, count: Floats | float) -> Any:
    """Return `total / count`, or NaN where `count` is 0."""
    return total / np.where(count > 0, count, np.nan)


def count_within_thresholds(values: Floats, thresholds: Floats, inclusive: bool = True) -> Floats:
    """Return (thresholds,): the number of `values` at most, or else below, each threshold. NaN never counts."""
    return np.searchsorted(np.sort(values), thresholds, "right" if inclusive else "left").astype(float)
