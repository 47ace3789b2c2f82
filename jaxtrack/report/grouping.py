"""Sorts runs and other trackers' result directories into groups that can be compared."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from jaxtrack.datasets import Dataset
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.protocols import EaoRange, Scores, choose_protocol, get_benchmark
from jaxtrack.runs.directory import RunDirectory, is_run, open_run, read_run_manifest
from jaxtrack.runs.result_files import MissingResultError
from jaxtrack.runs.scoring import score, score_run

Group = dict[str, Scores]  # by name; all on the same frames and labels, under the same rules


class _Entry(NamedTuple):
    name: str
    path: Path
    scores: Scores


@dataclass
class _Collection:
    dataset: Dataset
    protocol: str
    hashes: Mapping[str, Any] = field(default_factory=dict)  # a run's `data`
    entries: list[_Entry] = field(default_factory=list)

    def accepts(self, run: RunDirectory) -> bool:
        hashes = run.manifest["data"]
        frames_key = "content" if "content" in hashes and "content" in self.hashes else "fingerprint"
        has_same_rules = (run.protocol.name, get_benchmark(run.dataset)) == (self.protocol, get_benchmark(self.dataset))
        return has_same_rules and all(hashes[key] == self.hashes[key] for key in ("labels", frames_key))


def _open_with_any_dataset(path: Path, datasets: Sequence[Dataset]) -> RunDirectory:
    """Prefer the dataset that the run was made on, among several with its labels."""
    source = read_run_manifest(path)["source"]
    for dataset in sorted(datasets, key=lambda dataset: dataset.source != source):
        try:
            return open_run(path, dataset)
        except InputError:
            continue  # this is another run's data
    return open_run(path)


def _make_unique(named_paths: list[tuple[str, Path]]) -> list[str]:
    """Where names collide, add the directory's name, and then its whole path."""
    names = [name for name, _ in named_paths]
    for describe in (lambda path: path.resolve().name, str):
        name_counts = Counter(names)
        names = [
            f"{original} ({describe(path)})" if name_counts[name] > 1 else name
            for name, (original, path) in zip(names, named_paths)
        ]
    return names


def _make_group(entries: list[_Entry]) -> Group:
    return dict(zip(_make_unique([entry[:2] for entry in entries]), (entry.scores for entry in entries)))


def _separate_variants(runs: Mapping[Path, RunDirectory], names: Mapping[Path, str]) -> dict[Path, str]:
    """Return names that differ where runs differ in tracker or settings, so that no row of the summary mixes them."""
    keys = "tracker", "settings", "weights_sha256", "code_sha256"
    variants = {path: (names[path], repr([run.manifest.get(key) for key in keys])) for path, run in runs.items()}
    first_paths = {variant: path for path, variant in reversed(variants.items())}
    unique_names = dict(zip(first_paths, _make_unique([(name, path) for (name, _), path in first_paths.items()])))
    return {path: unique_names[variant] for path, variant in variants.items()}


def _add_imported(collections: list[_Collection], path: Path, name: str, eao_range: EaoRange | None) -> None:
    if not collections:
        raise InputError(f"{path}: not a run directory; to report other trackers' results, name their data with --data")
    errors = []
    for collection in collections:
        try:
            scores = score(collection.dataset, path, protocol=collection.protocol, eao_range=eao_range)
            collection.entries.append(_Entry(name, path, replace(scores, notes=(*scores.notes, "imported results"))))
        except InputError as error:
            errors.append(error)
    # A malformed file is an error even if another group could use the directory. Missing results are not.
    format_errors = [error for error in errors if not isinstance(error, MissingResultError)]
    if format_errors or len(errors) == len(collections):
        raise (format_errors or errors)[0]


def group_results(
    paths: Iterable[Path],
    datasets: Sequence[Dataset],
    protocol: str | None,
    eao_range: EaoRange | None,
    new_names: Mapping[str, str],
) -> list[Group]:
    """Return the groups. A directory that is not a run joins every group for which it has all the results.

    `new_names` maps a directory, or a name, to the name to show. Raises InputError if a key is neither.
    """
    paths = list(dict.fromkeys(paths))
    runs = {path: _open_with_any_dataset(path, datasets) for path in paths if is_run(path)}
    names = {path: runs[path].name if path in runs else path.resolve().name for path in paths}
    for key, new_name in new_names.items():
        renamed = [path for path in paths if Path(key).expanduser().resolve() == path.resolve()]
        renamed = renamed or [path for path in paths if names[path] == key]
        if not renamed:
            raise make_unknown_name_error("run to rename", key, [*map(str, paths), *names.values()])
        names |= dict.fromkeys(renamed, new_name)
    names |= _separate_variants(runs, names)
    collections: list[_Collection] = []
    for path, run in runs.items():
        scores = score_run(run, eao_range, with_details=True)
        if not scores.scored:
            raise InputError(f"{path}: its data has only first boxes, so there are no scores to report")
        if not any(collection.accepts(run) for collection in collections):
            collections.append(_Collection(run.dataset, run.protocol.name, run.manifest["data"]))
        next(other for other in collections if other.accepts(run)).entries.append(_Entry(names[path], path, scores))
    used_sources = {collection.dataset.source for collection in collections}
    for dataset in (dataset for dataset in datasets if dataset.source not in used_sources):
        collections.append(_Collection(dataset, choose_protocol(dataset, protocol).name))
    for path in (path for path in paths if path not in runs):
        _add_imported(collections, path, names[path], eao_range)
    return [_make_group(collection.entries) for collection in collections if collection.entries]
