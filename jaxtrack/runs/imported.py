"""Finds another tracker's result files, in the layouts that toolkits write."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.protocols import Protocol, Result, Start, get_benchmark
from jaxtrack.protocols.otb_names import normalize_name
from jaxtrack.protocols.starts import TRE_RUNS
from jaxtrack.runs.result_files import (
    MissingResultError,
    as_tracked_rows,
    get_result_path,
    make_result,
    read_result,
    read_vot_confidence,
)
from jaxtrack.storage.files import list_files

_SUFFIXES = {".csv", ".txt"}


class MissingSequenceError(MissingResultError):
    """A directory has no results at all for a sequence."""


def _read_matlab(path: Path, sequence: Sequence, starts: list[Start], dataset: Dataset) -> list[Result]:
    """OTB's own format: a cell array `results` with one struct per run."""
    from scipy.io import loadmat

    try:
        runs = np.atleast_1d(loadmat(path, simplify_cells=True)["results"])
        boxes = [np.asarray(run["res"], float).reshape(-1, 4) for run in runs if run.get("type", "rect") == "rect"]
    except Exception as error:  # SciPy raises many types
        raise InputError(f"{path}: not an OTB result in MATLAB's format 7 or older ({error})") from None
    if len(boxes) == TRE_RUNS and len(starts) == 1:  # OTB's toolkit takes the first run of TRE as OPE
        boxes = boxes[:1]
    if len(boxes) != len(starts):
        raise InputError(f"{path}: has {len(boxes)} runs of type rect, but the protocol has {len(starts)}")
    return [
        make_result(path, as_tracked_rows(run_boxes), sequence, start, 0, dataset)
        for run_boxes, start in zip(boxes, starts)
    ]


class ResultDirectory:
    """One tracker's results, in any of the layouts that toolkits write."""

    def __init__(self, directory: Path, dataset: Dataset, protocol: Protocol) -> None:
        if not directory.is_dir():
            raise InputError(f"{directory}: no such directory")
        if protocol.vot_experiment and (directory / protocol.vot_experiment).is_dir():
            directory /= protocol.vot_experiment
        self._directory = directory
        self._dataset = dataset
        self._protocol = protocol
        self._by_sequence: dict[str, list[Path]] = defaultdict(list)
        names = {sequence.name for sequence in dataset.sequences}
        names_by_key = {normalize_name(name): name for name in names}
        for path in list_files(directory):
            stem = self._get_stem(path) if path.suffix.lower() in {*_SUFFIXES, ".mat"} else path.name
            # Match the longest sequence name that is a prefix: david_MIL_TR001, Jogging-1_ECO, or Deer.
            for prefix in [stem, *(stem[: match.start()] for match in reversed(list(re.finditer("_", stem))))]:
                if name := prefix if prefix in names else names_by_key.get(normalize_name(prefix)):
                    self._by_sequence[name] += list_files(path) if prefix == stem and path.is_dir() else [path]
                    break

    def _get_stem(self, path: Path) -> str:
        return path.stem.removeprefix(get_benchmark(self._dataset).pytracking_prefix)

    def _find_files(self, sequence: Sequence, start: Start) -> list[Path]:
        """Return one file for each repetition."""
        paths = [path for path in self._by_sequence[sequence.name] if path.suffix.lower() in _SUFFIXES]
        ending = rf"_{start.label}(_\d{{3}})?" if start.label else r"_\d{3}|_MIL_TR\d{3}"
        key = normalize_name(sequence.name)
        unnumbered = [path for path in paths if normalize_name(self._get_stem(path)) == key]
        numbered = [path for path in paths if normalize_name(re.sub(f"({ending})$", "", self._get_stem(path))) == key]
        repeated = sorted((path for path in numbered if path not in unnumbered), key=lambda path: path.stem)
        candidates = unnumbered + repeated
        if len(unnumbered) > 1 or (unnumbered and repeated and not start.label):
            raise InputError(
                f"{self._directory}: {' and '.join(path.name for path in candidates[:2])} are both of {sequence.name}"
            )
        return repeated if start.label else unnumbered or repeated

    def read_all(self) -> dict[str, list[Result]]:
        missing = [sequence.name for sequence in self._dataset.sequences if not self._by_sequence[sequence.name]]
        if missing:
            others = f" or {len(missing) - 1} more sequences" if len(missing) > 1 else ""
            raise MissingSequenceError(f"{self._directory}: has no results for {missing[0]}{others}")
        results = {sequence.name: self._read_sequence(sequence) for sequence in self._dataset.sequences}
        for name, runs in results.items():
            if len(set(Counter(run.start.label for run in runs).values())) > 1:
                raise InputError(f"{self._directory}: some starts of {name} have more repetitions than others")
        return results

    def _read_sequence(self, sequence: Sequence) -> list[Result]:
        starts = self._protocol.get_starts(sequence)
        results = []
        matlab = [path for path in self._by_sequence[sequence.name] if path.suffix.lower() == ".mat"]
        if len(matlab) > 1:
            names = f"{matlab[0].name} and {matlab[1].name}"
            raise InputError(f"{self._directory}: {names} are two trackers' results; keep one in each directory")
        for start in starts:
            files = self._find_files(sequence, start)
            if not files and matlab:
                return _read_matlab(matlab[0], sequence, starts, self._dataset)
            if not files:
                expected = get_result_path(sequence.name, start, 0, bool(self._protocol.vot_experiment))
                raise MissingResultError(
                    f"{self._directory}: has no {self._protocol.name} result for {sequence.name}, such as {expected}"
                )
            for index, path in enumerate(files):
                result = read_result(path, sequence, start, index, self._dataset, self._protocol)
                if self._protocol.uses_confidence:
                    result = result._replace(confidence=read_vot_confidence(path, len(result.boxes)))
                results.append(result)
        return results
