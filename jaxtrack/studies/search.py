"""Hyperparameter search: runs the trials, selects the best, and validates it on data that the search did not see."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomli_w
from optuna.distributions import distribution_to_json
from optuna.trial import FrozenTrial, TrialState

from jaxtrack.adapters.loading import as_tracker
from jaxtrack.datasets import Dataset
from jaxtrack.engine import Options, open_engine
from jaxtrack.errors import InputError
from jaxtrack.protocols import METRICS, Scores, choose_protocol
from jaxtrack.protocols.bootstrap import compute_paired_difference
from jaxtrack.protocols.scoring import choose_metric, is_scorable
from jaxtrack.runs.evaluation import adapt_manifest_spec, expand_seeds, get_run_identity, make_jobs, score_trackers
from jaxtrack.runtime.distributed import is_primary_process, sync_processes
from jaxtrack.runtime.progress import open_progress_bar
from jaxtrack.storage.files import write_text
from jaxtrack.storage.manifest import ManifestSpec, lock_output_directory
from jaxtrack.studies.search_page import SearchOutcome, write_search_page
from jaxtrack.studies.space import make_space
from jaxtrack.studies.trial_runner import TrialRunner, split_into_rungs
from jaxtrack.studies.trial_store import TrialStore
from jaxtrack.tracker import Tracker

SEARCH = ManifestSpec("search.json", 1, ("study.journal", "best.toml", "trials.csv", "index.html"))
_MIN_HOLD_OUT_VIDEOS = 12  # a third of them is then kept out of the search
_FRESH_SEEDS = 5
_FINAL_SEEDS = 8
_MAX_TRIALS = 100_000
_MAX_POPULATION = 1024
_PER_CORE_POPULATION = 16


@dataclass(frozen=True)
class SearchConfig:
    trials: int = 50
    metric: str | None = None  # by default, the benchmark's primary metric
    space: Mapping[str, Any] | None = None  # setting -> a list, or {low, high, log, step}; by default the tracker's own
    sampler: str = "tpe"
    protocol: str | None = None
    seeds: int = 1
    population: int | None = None  # the most trials that run at once; by default as many as fill the batch slots
    drop_early: bool = True
    hold_out: bool = True
    finalists: int = 1  # with more, further seeds rank the best trials of a stochastic tracker
    seed: int = 0  # of the sampler, and of the choice of held-out sequences

    def __post_init__(self) -> None:
        if not 1 <= self.trials <= _MAX_TRIALS:
            raise InputError(f"trials must be in [1, {_MAX_TRIALS}], got {self.trials}")
        if self.population is not None and not 1 <= self.population <= _MAX_POPULATION:
            raise InputError(f"population must be in [1, {_MAX_POPULATION}], got {self.population}")


def _split_hold_out(dataset: Dataset, config: SearchConfig) -> tuple[Dataset, Dataset | None]:
    """Return the sequences to search on, and those to hold out. The targets of one video stay together."""
    scorable = [sequence for sequence in dataset.sequences if is_scorable(sequence)]
    videos = list(dict.fromkeys(sequence.images.video for sequence in scorable))
    if not config.hold_out or len(videos) < _MIN_HOLD_OUT_VIDEOS:
        return dataset.select(sequence.name for sequence in scorable), None
    held_out_videos = {
        videos[index] for index in np.random.default_rng(config.seed).permutation(len(videos))[: len(videos) // 3]
    }
    searched, held_out = (
        dataset.select(
            sequence.name for sequence in scorable if (sequence.images.video in held_out_videos) == is_held_out
        )
        for is_held_out in (False, True)
    )
    return searched, held_out


def _select_best_trial(runner: TrialRunner, finalist_count: int) -> FrozenTrial:
    """With few seeds the top score is mostly noise, so further seeds rank the finalists of a stochastic tracker."""
    sign = METRICS[runner.metric].sign
    completed = runner.store.study.get_trials(states=[TrialState.COMPLETE])
    ranked = sorted(completed, key=lambda trial: -sign * trial.values[0])
    finalists = ranked[: finalist_count if runner.tracker.stochastic else 1]
    if len(finalists) == 1:
        return finalists[0]
    first_seed = _get_validation_seeds(runner)[-1] + 1
    seeds = list(range(first_seed, first_seed + _FINAL_SEEDS))
    trackers = [runner.tracker.with_settings(**trial.params) for trial in finalists]
    all_scores = score_trackers(trackers, runner.dataset, runner.protocol, seeds, runner.engine)
    return finalists[np.argmax([sign * scores.metrics.get(runner.metric, -sign * np.inf) for scores in all_scores])]


def _get_validation_seeds(runner: TrialRunner) -> list[int]:
    seed_count = len(runner.seeds)
    if not runner.tracker.stochastic:
        return runner.seeds
    return list(range(seed_count, seed_count + max(_FRESH_SEEDS, seed_count)))


def _format_best_toml(tracker: Tracker, notes: Iterable[str], searched: Dataset) -> str:
    weights = {"weights": path} if (path := tracker.provenance.get("weights")) else {}
    settings = {name: value for name, value in asdict(tracker.settings).items() if value is not None}
    tuned_on = [*(tracker.provenance.get("tuned_on") or ()), *(sequence.name for sequence in searched.sequences)]
    name = tracker.provenance.get("loader") or tracker.name
    values = {"tracker": name, **weights, **settings, "tuned_on": list(dict.fromkeys(tuned_on))}
    return "".join(f"# {' '.join(note.split())}\n" for note in notes) + tomli_w.dumps(values)


class SearchResult(NamedTuple):
    outcome: SearchOutcome
    tuned: Scores  # in validation
    default: Scores


def search(
    tracker: Tracker | type,
    dataset: Dataset,
    out: str | Path,
    config: SearchConfig = SearchConfig(),
    options: Options = Options(),
) -> SearchOutcome:
    """Run or resume a search in `out`. Several processes may do so at once.

    The best score of a search is biased upward, so the best trial is scored again on data that the search did not use.

    Raises:
        InputError: `config` is invalid, or `out` holds a different search.
    """
    return run_search(as_tracker(tracker), dataset, out, config, options).outcome


def _validate_trial(runner: TrialRunner, best: FrozenTrial, held_out: Dataset | None) -> SearchResult:
    """Score `best` and the starting settings on sequences and seeds that the search did not use."""
    tracker = runner.tracker
    metric = runner.metric
    seeds = _get_validation_seeds(runner)
    trackers = [tracker.with_settings(**best.params), tracker]
    tuned, default = score_trackers(trackers, held_out or runner.dataset, runner.protocol, seeds, runner.engine)
    basis = "on the sequences that it was tuned on"
    if held_out:
        basis = f"on {len(held_out.sequences)} sequences kept out of the search"
    if tracker.stochastic:
        basis += f", with {len(seeds)} fresh seeds"
    outcome = SearchOutcome(
        metric=metric,
        settings=best.params,
        search_score=float(best.values[0]),
        score=tuned.metrics.get(metric),
        default_score=default.metrics.get(metric),
        difference=compute_paired_difference(tuned, default, metric),
        basis=basis,
        trials=len(runner.store.study.trials),
    )
    return SearchResult(outcome, tuned, default)


def _run_trials(runner: TrialRunner, trial_count: int, show_progress: bool) -> None:
    store = runner.store
    finished_count = sum(trial.state.is_finished() for trial in store.study.trials)
    with (
        sync_processes(),
        store.hold_worker_lock(),
        open_progress_bar("trials", store.get_trial_limit(trial_count), show_progress, finished_count) as advance,
    ):
        runner.run(trial_count, advance)


def run_search(
    tracker: Tracker, dataset: Dataset, out: str | Path, config: SearchConfig, options: Options
) -> SearchResult:
    directory = Path(out).expanduser()
    protocol = choose_protocol(dataset, config.protocol)
    seeds = expand_seeds(config.seeds)
    tracker = tracker.declare_settings(config.space or ())
    space = make_space(tracker.settings, config.space)
    searched, held_out = _split_hold_out(dataset, config)
    metric = choose_metric(searched, protocol, config.metric)
    ranges = {name: json.loads(distribution_to_json(distribution)) for name, distribution in space.items()}
    identity = {"metric": metric, "space": ranges, "sampler": config.sampler, "drop_early": config.drop_early}
    identity = get_run_identity(tracker, searched, protocol, seeds) | identity
    TrialStore.check(space, config.sampler)
    workload = list(make_jobs(tracker, filter(is_scorable, dataset.sequences), protocol, seeds))
    max_population = min(config.trials, config.population or _MAX_POPULATION)
    with open_engine(workload, options, copies=max(max_population, 2)) as engine:
        with lock_output_directory(
            directory, adapt_manifest_spec(SEARCH, tracker), identity, blocking=True, execution=asdict(engine.policy)
        ):
            store = TrialStore(directory, space, METRICS[metric].higher_is_better, config.sampler, config.seed)
        population = max_population if engine.policy.is_vectorized else config.population or _PER_CORE_POPULATION
        rungs = split_into_rungs(searched, config.drop_early)
        runner = TrialRunner(engine, store, tracker, searched, protocol, seeds, metric, rungs, population)
        _run_trials(runner, config.trials, options.progress)
        if not store.study.get_trials(states=[TrialState.COMPLETE]):
            errors = (trial.user_attrs["error"] for trial in store.study.trials if "error" in trial.user_attrs)
            raise InputError(next(errors, f"{directory}: no trial has a full {metric} score yet"))
        result = _validate_trial(runner, _select_best_trial(runner, config.finalists), held_out)
    if is_primary_process():
        notes = [f"Searched on {searched.label}.", result.outcome.verdict]
        best_tracker = tracker.with_settings(**result.outcome.settings)
        write_text(directory / "best.toml", _format_best_toml(best_tracker, notes, searched))
        write_search_page(directory, store.study, f"{tracker.name} on {searched.label}", result.outcome)
    return result
