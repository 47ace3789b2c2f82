"""Runs the trials of a search by asynchronous successive halving, with no barrier between trials or rungs."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from optuna.trial import Trial, TrialState

from jaxtrack.datasets import Dataset, Sequence
from jaxtrack.engine import BaseEngine, Job, Track
from jaxtrack.protocols import METRICS, Protocol
from jaxtrack.runs.evaluation import JobInfo, make_jobs, score_tracks
from jaxtrack.studies.trial_store import TrialStore
from jaxtrack.tracker import Tracker

_RUNG_FRAME_FRACTIONS = (0.05, 0.3)  # trials are compared after at least these fractions of the frames
_RUNG_SURVIVAL_FRACTIONS = (0.25, 0.15)


def split_into_rungs(dataset: Dataset, drop_early: bool) -> list[list[Sequence]]:
    """Short sequences come first, so that an early decision rests on many of them."""
    ordered = sorted(dataset.sequences, key=len)
    fractions = np.cumsum(list(map(len, ordered))) / sum(map(len, ordered))
    cuts = np.searchsorted(fractions, _RUNG_FRAME_FRACTIONS if drop_early else ()) + 1
    return [ordered[first:last] for first, last in pairwise(sorted({0, len(ordered), *cuts}))]


@dataclass(eq=False)
class _RunningTrial:
    trial: Trial
    tracker: Tracker
    rung: int = 0  # the one that it is evaluated on next
    jobs_by_rung: list[dict[Job, JobInfo]] = field(default_factory=list)  # as far as they have been submitted
    tracks: dict[Job, Track] = field(default_factory=dict)

    @property
    def has_finished_rung(self) -> bool:
        return all(job in self.tracks for job in self.jobs_by_rung[self.rung])


@dataclass(eq=False)
class TrialRunner:
    """Takes trials from `store` as `engine` has room for them, and reports their scores.

    Where idle slots cost as much as active ones, they run later rungs ahead of the decision to prune.
    """

    engine: BaseEngine
    store: TrialStore
    tracker: Tracker
    dataset: Dataset
    protocol: Protocol
    seeds: list[int]
    metric: str
    rungs: list[list[Sequence]]
    population: int  # the most trials that run at once
    _trials: list[_RunningTrial] = field(default_factory=list)
    _owners: dict[Job, _RunningTrial] = field(default_factory=dict)

    def run(self, trial_count: int, on_finished: Callable[[int], None]) -> None:
        """Return when the study has `trial_count` trials, and none is left for this process."""
        jobs_per_trial = len(make_jobs(self.tracker, self.rungs[0], self.protocol, self.seeds))
        while True:
            self._start_trials(trial_count, jobs_per_trial)
            if not self._trials:
                return
            if self.engine.policy.is_vectorized:
                self._speculate()
            chunks = self.engine.advance()
            self.engine.check_decode_errors()
            for job, track in self.engine.assemble_tracks(chunks):
                self._owners.pop(job).tracks[job] = track
            running_count = len(self._trials)
            self._end_crashed_trials()
            for rung in range(len(self.rungs)):
                self._review_rung(rung)
            on_finished(running_count - len(self._trials))

    def _end_crashed_trials(self) -> None:
        while self.engine.job_errors:
            job, error = self.engine.job_errors.popitem()
            if running := self._owners.get(job):
                running.trial.set_user_attr("error", str(error))
                self._end_trial(running, TrialState.FAIL, np.nan)

    def _start_trials(self, trial_count: int, jobs_per_trial: int) -> None:
        """Ask as late as possible, so that the sampler has seen as many scores as possible."""
        max_count = self.population - len(self._trials)
        if self.engine.policy.is_vectorized:
            max_count = min(max_count, -(-self.engine.idle_slot_count // jobs_per_trial))
        if max_count and (self.store.has_unasked_trials(trial_count) or not self._trials):
            trials = self.store.take_trials(max_count, trial_count)
            started = [_RunningTrial(trial, self.tracker.with_settings(**trial.params)) for trial in trials]
            self._trials += started
            self._submit_next_rungs(started)

    def _submit_next_rungs(self, trials: list[_RunningTrial]) -> None:
        submitted: list[Job] = []
        for running in trials:
            jobs = make_jobs(running.tracker, self.rungs[len(running.jobs_by_rung)], self.protocol, self.seeds)
            running.jobs_by_rung.append(jobs)
            self._owners.update(dict.fromkeys(jobs, running))
            submitted += jobs
        self.engine.submit(submitted)

    def _speculate(self) -> None:
        """Fill idle slots, first with the trials that have passed the most rungs."""
        for running in sorted(self._trials, key=lambda running: -running.rung):
            if len(running.jobs_by_rung) < len(self.rungs) and self.engine.idle_slot_count:
                self._submit_next_rungs([running])

    def _review_rung(self, rung: int) -> None:
        """Score the trials that have just finished `rung`, and complete, prune or promote each."""
        trials = [running for running in self._trials if running.rung == rung and running.has_finished_rung]
        scores = {running: self._report_score(running) for running in trials}
        if rung + 1 == len(self.rungs):
            for running, score in scores.items():
                is_valid = np.isfinite(score)
                self._end_trial(running, TrialState.COMPLETE if is_valid else TrialState.FAIL, score)
        elif trials:
            prune_threshold = self._get_prune_threshold(rung)
            for running, score in scores.items():
                if METRICS[self.metric].sign * score < prune_threshold:  # a trial with no score yet continues
                    self._end_trial(running, TrialState.PRUNED, score)
                else:
                    running.rung += 1
            self._submit_next_rungs([running for running in trials if running.rung == len(running.jobs_by_rung)])

    def _report_score(self, running: _RunningTrial) -> float:
        jobs = {job: info for jobs in running.jobs_by_rung[: running.rung + 1] for job, info in jobs.items()}
        scores = score_tracks(jobs, running.tracks, self.dataset, self.protocol)
        score = scores.metrics.get(self.metric, np.nan)
        running.trial.set_user_attr("frames", sum(len(job) * len(info.repetitions) for job, info in jobs.items()))
        with warnings.catch_warnings(action="ignore"):  # a resumed trial reports the same value again
            running.trial.report(score, running.rung)
        return score

    def _get_prune_threshold(self, rung: int) -> float:
        """Return the lowest signed score that survives `rung`, among all the trials that have reached it."""
        trials = self.store.study.get_trials(deepcopy=False)
        rung_scores = METRICS[self.metric].sign * np.array([t.intermediate_values.get(rung, np.nan) for t in trials])
        ranked = np.sort(rung_scores[np.isfinite(rung_scores)])[::-1]
        return ranked[int(_RUNG_SURVIVAL_FRACTIONS[rung] * len(ranked))] if len(ranked) else -np.inf

    def _end_trial(self, running: _RunningTrial, state: TrialState, score: float) -> None:
        self.store.study.tell(running.trial, score if state == TrialState.COMPLETE else None, state)
        self._trials.remove(running)
        unfinished = [job for jobs in running.jobs_by_rung for job in jobs if self._owners.pop(job, None)]
        self.engine.cancel(unfinished)
