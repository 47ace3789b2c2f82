"""Ablations: variants of one tracker on the same sequences and seeds, compared in pairs with the base."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import entry_points
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

from jaxtrack.datasets import Dataset
from jaxtrack.engine import Options
from jaxtrack.errors import InputError
from jaxtrack.protocols import Scores, choose_protocol, load_benchmark
from jaxtrack.protocols.bootstrap import RESAMPLES, Difference, compute_paired_difference
from jaxtrack.protocols.scoring import choose_metric
from jaxtrack.report.page import Part, Section, check_page_directory, write_page
from jaxtrack.report.tables import Table, format_metric
from jaxtrack.runs.evaluation import RunRequest, complete_runs, expand_seeds
from jaxtrack.runs.registry import DEFAULT_TRACKER, load_tracker, resolve_tracker_name, resolve_weights
from jaxtrack.runtime.distributed import is_primary_process
from jaxtrack.settings import override
from jaxtrack.storage.files import read_toml
from jaxtrack.tracker import Tracker

BASE = "base"
# The type of an entry point in the group `jaxtrack.trainers`, under its tracker's name. It validates a recipe and
# its changes, and returns `train(data, out, seed, progress)`, which resumes a run and skips a finished one.
Trainer = Callable[[Path, Mapping[str, Any]], Callable[[list[str], Path, int, bool], None]]


@dataclass(frozen=True)
class Variant:
    settings: dict[str, Any] = field(default_factory=dict)
    train: dict[str, Any] = field(default_factory=dict)  # changes to the recipe
    tracker: str | None = None  # another tracker, to which the base's weights and settings do not apply
    weights: str | None = None


@dataclass(frozen=True)
class Study:
    """A study's TOML file. Paths in it are relative to the file."""

    data: list[str] = field(default_factory=list)
    tracker: str = DEFAULT_TRACKER
    weights: str | None = None
    benchmark: str | None = None
    protocol: str | None = None
    metric: str | None = None
    seeds: int = 1
    settings: dict[str, Any] = field(default_factory=dict)  # the base's, which every variant starts from
    recipe: str | None = None  # with one, each variant is trained once per seed
    train_data: list[str] = field(default_factory=list)
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)


class AblationRow(NamedTuple):
    data: str
    variant: str
    metric: str
    score: float | None
    difference: Difference | None  # from the base
    verdict: str


def _parse_variants(study: Study, source: Path) -> dict[str, Variant]:
    variants = {name: override(Variant(), changes, f"variants.{name}.") for name, changes in study.variants.items()}
    for name, variant in variants.items():
        if not re.fullmatch(r"\w[\w .+-]*", name) or name.casefold() == BASE:
            raise InputError(f"{source}: a variant cannot be called {name!r}")
        if variant.train and not study.recipe:
            raise InputError(f"{source}: the variant {name} changes training, but the study has no recipe")
        if variant.train and (variant.tracker or variant.weights):
            raise InputError(f"{source}: the variant {name} has its own tracker or weights, so it cannot be trained")
    if not variants:
        raise InputError(f"{source}: lists no [variants.NAME]")
    return {BASE: Variant(), **variants}


def _resolve_paths(names: list[str], study_directory: Path) -> list[str]:
    return [name if name.startswith("tfds:") else str(study_directory / Path(name).expanduser()) for name in names]


def _load_trackers(
    study: Study, variants: dict[str, Variant], study_directory: Path, output_directory: Path, progress: bool
) -> dict[str, list[Tracker]]:
    """Return, for each variant, one tracker for all seeds or, with a recipe, one that is trained for each seed."""

    @cache  # jobs share a batch if they share the weights object
    def load(name: str, weights: str | None) -> Tracker:
        path = resolve_weights(weights, study_directory) if weights else None
        return load_tracker(resolve_tracker_name(name, study_directory), path)

    changes = {}
    trackers = {}
    for name, variant in variants.items():
        is_same_tracker = variant.tracker in (None, study.tracker)
        changes[name] = (study.settings if is_same_tracker else {}) | variant.settings
        weights = variant.weights or (study.weights if is_same_tracker else None)
        tracker = load(variant.tracker or study.tracker, weights).with_settings(**changes[name])
        trackers[name] = [tracker] * (study.seeds if study.recipe else 1)
    if not study.recipe:
        return trackers
    variants = {name: variant for name, variant in variants.items() if not (variant.tracker or variant.weights)}
    trainers = entry_points(group="jaxtrack.trainers")
    if study.tracker not in trainers.names:
        raise InputError(f"the study has a recipe, but {study.tracker} cannot be trained")
    trainer: Trainer = trainers[study.tracker].load()
    trainings = {name: trainer(study_directory / study.recipe, variant.train) for name, variant in variants.items()}
    for name, variant in variants.items():
        # Variants that differ only in settings share their training.
        recipe_hash = hashlib.sha256(json.dumps(variant.train, sort_keys=True).encode()).hexdigest()[:10]
        directories = [output_directory / "models" / f"{recipe_hash}-seed{seed}" for seed in expand_seeds(study.seeds)]
        for seed, directory in enumerate(directories):
            trainings[name](study.train_data, directory, seed, progress)
        trackers[name] = [
            load(study.tracker, str(path.resolve())).with_settings(**changes[name]) for path in directories
        ]
    return trackers


def _evaluate_variants(
    study: Study, trackers: dict[str, list[Tracker]], dataset: Dataset, directories: dict[str, Path], options: Options
) -> dict[str, Scores]:
    """Run every variant and seed as one batch. With a recipe, each seed has its own weights and run directory."""
    requests = []
    for name, directory in directories.items():
        if study.recipe:
            requests += [
                RunRequest(tracker, directory / f"seed{seed}", [seed]) for seed, tracker in enumerate(trackers[name])
            ]
        else:
            requests.append(RunRequest(trackers[name][0], directory, expand_seeds(study.seeds)))
    all_scores = complete_runs(requests, dataset, choose_protocol(dataset, study.protocol), options)
    if study.recipe:
        all_scores = list(map(_merge_seeds, batched(all_scores, study.seeds)))
    return dict(zip(directories, all_scores))


def _merge_seeds(scores_by_seed: tuple[Scores, ...]) -> Scores:
    results = {
        name: [
            run._replace(repetition=seed) for seed, scores in enumerate(scores_by_seed) for run in scores.results[name]
        ]
        for name in scores_by_seed[0].results
    }
    return replace(scores_by_seed[0], results=results)


def _make_row(name: str, scores: Scores, base: Scores, metric: str) -> AblationRow:
    difference = None if name == BASE else compute_paired_difference(scores, base, metric)
    return AblationRow(
        scores.dataset.label,
        name,
        metric,
        scores.metrics.get(metric),
        difference,
        difference.describe_verdict(metric) if difference else "",
    )


def make_ablation_table(rows: list[AblationRow]) -> Table:
    def format_row(row: AblationRow) -> list[str]:
        change = (row.difference.value, *(row.difference.interval or (None, None))) if row.difference else ()
        formatted = [format_metric(row.metric, value, signed=True) for value in change] or [""] * 3
        return [
            row.data,
            row.variant,
            row.metric,
            format_metric(row.metric, row.score),
            *formatted,
            row.verdict,
        ]

    return Table(
        ["Data", "Variant", "Metric", "Score", "From base", "95% from", "to", "Verdict"], list(map(format_row, rows))
    )


def ablate(
    source: str | Path,
    out: str | Path,
    data: list[str] | None = None,
    train_data: list[str] | None = None,
    options: Options = Options(),
) -> list[AblationRow]:
    """Train and evaluate what `out` does not hold yet, write its page, and return a row per variant and dataset.

    Args:
        source: The study's TOML file.
        out: The directory of the runs, the trained models and the page.
        data: Replaces the study's `data`.
        train_data: Replaces the study's `train_data`.
        options: How to run.

    Raises:
        InputError: The study is invalid, or `out` holds different runs.
    """
    source = Path(source).expanduser()
    out = Path(out).expanduser()
    study = override(Study(), read_toml(source))
    study_directory = source.parent
    study = replace(study, train_data=train_data or _resolve_paths(study.train_data, study_directory))
    variants = _parse_variants(study, source)
    datasets = [load_benchmark(item, study.benchmark) for item in data or _resolve_paths(study.data, study_directory)]
    if not datasets:
        raise InputError(f"{source}: names no data to evaluate on; add `data`, or pass --data")
    metrics = [choose_metric(dataset, choose_protocol(dataset, study.protocol), study.metric) for dataset in datasets]
    check_page_directory(out)
    trackers = _load_trackers(study, variants, study_directory, out, options.progress)
    rows = []
    for dataset_number, (dataset, metric) in enumerate(zip(datasets, metrics), 1):
        directories = {name: out / "runs" / name / f"data{dataset_number}" for name in trackers}
        scores = _evaluate_variants(study, trackers, dataset, directories, options)
        rows += [_make_row(name, item, scores[BASE], metric) for name, item in scores.items()]
    method = f"Intervals are from {RESAMPLES} bootstrap samples of sequences and seeds, drawn alike for both sides."
    if is_primary_process():
        write_page(
            out, "Ablation", [Section(study.tracker, [method], [Part("Differences", table=make_ablation_table(rows))])]
        )
    return rows
