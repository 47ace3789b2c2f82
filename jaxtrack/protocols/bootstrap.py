"""Bootstrap intervals. Sequences are resampled, because the frames of one are strongly correlated."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.protocols import METRICS, Scores

RESAMPLES = 1000


class Interval(NamedTuple):
    """95% of the bootstrap samples lie between `low` and `high`."""

    low: float
    high: float


def draw_resample_counts(item_count: int, rng: np.random.Generator) -> Floats:
    """Return (RESAMPLES, item_count): how often each item is drawn in each sample."""
    return rng.multinomial(item_count, np.full(item_count, 1 / item_count), RESAMPLES).astype(float)


def compute_interval(samples: Floats) -> Interval | None:
    """Return the 95% interval, or None if over 5% of `samples` are not finite."""
    finite = samples[np.isfinite(samples)]
    return Interval(*np.quantile(finite, [0.025, 0.975]).tolist()) if len(finite) >= 0.95 * len(samples) else None


def compute_intervals(scores: Scores) -> dict[str, Interval]:
    """Return the interval of each metric. A single sequence gives none."""
    if len(scores.scored) < 2:
        return {}
    samples = [
        scores.compute_summary(counts).metrics
        for counts in draw_resample_counts(len(scores.scored), np.random.default_rng(0))
    ]
    intervals = {
        name: compute_interval(np.array([sample.get(name, np.nan) for sample in samples])) for name in scores.metrics
    }
    return {name: interval for name, interval in intervals.items() if interval}


class Difference(NamedTuple):
    value: float
    interval: Interval | None  # None if there are too few sequences and seeds

    @property
    def is_noise(self) -> bool:
        return self.interval is None or self.interval.low <= 0 <= self.interval.high

    def describe_verdict(self, metric: str) -> str:
        if self.is_noise:
            return "cannot be told from noise"
        return "better" if (self.value > 0) == METRICS[metric].higher_is_better else "worse"


def _split_by_seed(scores: Scores) -> list[Scores]:
    def select_repetition(repetition: int) -> Scores:
        return replace(
            scores,
            results={
                name: [run for run in runs if run.repetition == repetition] for name, runs in scores.results.items()
            },
        )

    return [select_repetition(repetition) for repetition in range(scores.repetitions)]


def compute_paired_difference(changed: Scores, base: Scores, metric: str) -> Difference | None:
    """Return `changed` minus `base`, with the same resampled sequences and seeds for both, or None without `metric`."""
    if metric not in changed.metrics or metric not in base.metrics:
        return None
    rng = np.random.default_rng(0)
    sequences = draw_resample_counts(len(base.scored), rng)
    seed_counts = dict.fromkeys([base.repetitions, changed.repetitions])
    seed_weights = {count: draw_resample_counts(count, rng) / count for count in seed_counts}

    def resample(scores: Scores) -> Floats:
        seeds = seed_weights[scores.repetitions]
        by_seed = _split_by_seed(scores)
        stacked_sums = {name: np.stack([seed_scores.sums[name] for seed_scores in by_seed]) for name in scores.sums}
        sums = {
            name: np.einsum("bs,br,rs...->b...", sequences, seeds, stacked, optimize=True)
            for name, stacked in stacked_sums.items()
        }
        return np.array(
            [
                scores.scorer.summarize({name: sums[name][sample] for name in sums}).metrics[metric]
                for sample in range(RESAMPLES)
            ]
        )

    can_resample = len(base.scored) > 1 or base.repetitions > 2
    return Difference(
        changed.metrics[metric] - base.metrics[metric],
        compute_interval(resample(changed) - resample(base)) if can_resample else None,
    )
