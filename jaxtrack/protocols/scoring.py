"""Applies a benchmark's scorer to results."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.datasets.status import Status
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.protocols.metrics import METRICS, MetricSums, Result, Scorer, Summary
from jaxtrack.protocols.registry import EaoRange, Protocol


def is_scorable(sequence: Sequence) -> bool:
    """Return False where only the first box is published."""
    return bool(np.isfinite(sequence.boxes[1:, 0]).any())


class Timing(NamedTuple):
    frame_count: int
    seconds: float


@dataclass(frozen=True, eq=False)
class Scores:
    """The results of one tracker on one dataset, and their metrics."""

    dataset: Dataset
    protocol: Protocol
    scorer: Scorer
    results: Mapping[str, list[Result]]  # by sequence name
    notes: tuple[str, ...] = ()  # caveats to print beside the metrics
    timing: Timing | None = None  # of the tracked frames, if it was read from a run

    @cached_property
    def scored(self) -> list[Sequence]:
        return [sequence for sequence in self.dataset.sequences if is_scorable(sequence)]

    @cached_property
    def sums(self) -> MetricSums:
        """The scorer's sums, each with a leading axis over `scored`."""
        per_sequence = [self.scorer.accumulate(sequence, self.results[sequence.name]) for sequence in self.scored]
        return (
            {name: np.stack([metric_sums[name] for metric_sums in per_sequence]) for name in per_sequence[0]}
            if per_sequence
            else {}
        )

    def _summarize(self, metric_sums: MetricSums) -> Summary:
        metrics, curves = self.scorer.summarize(metric_sums) if metric_sums else ({}, {})
        return Summary(
            {name: float(metrics[name]) for name in METRICS if np.isfinite(metrics.get(name, np.nan))}, curves
        )

    def compute_summary(self, weights: Floats | None = None) -> Summary:
        """Summarize, with `weights` (sequences,) on `scored`. A metric that the runs cannot support is omitted."""
        weights = np.ones(len(self.scored)) if weights is None else weights
        return self._summarize({name: np.einsum("s,s...->...", weights, sums) for name, sums in self.sums.items()})

    @cached_property
    def metrics(self) -> dict[str, float]:
        return self.compute_summary().metrics

    @cached_property
    def sequences(self) -> dict[str, dict[str, float]]:
        """The metrics of each sequence."""
        return {
            sequence.name: self._summarize({name: sums[index] for name, sums in self.sums.items()}).metrics
            for index, sequence in enumerate(self.scored)
        }

    @property
    def primary_metric(self) -> str:
        """The benchmark's primary metric or, if these runs cannot support it, the first that they can."""
        return (
            self.scorer.primary_metric
            if self.scorer.primary_metric in self.metrics
            else next(iter(self.metrics), self.scorer.primary_metric)
        )

    @property
    def repetitions(self) -> int:
        return max(result.repetition for results in self.results.values() for result in results) + 1

    @property
    def all_notes(self) -> list[str]:
        unscored = len(self.dataset.sequences) - len(self.scored)
        unscored_notes = (
            [f"{unscored} sequences have only a first box, so they were tracked but not scored"] if unscored else []
        )
        return [*self.notes, *unscored_notes]

    def as_json(self) -> dict[str, Any]:
        return {
            "dataset": self.dataset.label,
            "protocol": self.protocol.name,
            "rules": self.scorer.description,
            "repetitions": self.repetitions,
            "notes": self.all_notes,
            "frames": sum(map(len, self.dataset.sequences)),
            "metrics": self.metrics,
            "sequences": self.sequences,
        }


def choose_metric(dataset: Dataset, protocol: Protocol, name: str | None = None) -> str:
    """Return `name`, or else the primary metric. Raises InputError for a metric that the scorer never computes."""
    scorer = protocol.get_scorer(dataset, None)
    sequence = next(filter(is_scorable, dataset.sequences), None)
    if sequence is None:
        raise InputError(f"{dataset.source}: has only first boxes, so nothing can be scored")
    start = protocol.get_starts(sequence)[0]
    ground_truth = sequence.boxes[start.get_frame_indices(sequence)]
    perfect_result = Result(
        start, 0, ground_truth, np.r_[Status.STARTED, np.full(len(ground_truth) - 1, Status.TRACKED)]
    )
    available = scorer.summarize(scorer.accumulate(sequence, [perfect_result])).metrics
    if name is not None and name not in available:
        raise make_unknown_name_error(f"metric for {protocol.name} on {dataset.name}", name, available)
    return name or scorer.primary_metric


def score_results(
    dataset: Dataset,
    protocol: Protocol,
    results: Mapping[str, list[Result]],
    eao_range: EaoRange | None = None,
    notes: tuple[str, ...] = (),
) -> Scores:
    scorer = protocol.get_scorer(dataset, eao_range)
    if scorer.calibrate:
        scorer = scorer.calibrate(result for runs in results.values() for result in runs)
    return Scores(dataset, protocol, scorer, results, notes)
