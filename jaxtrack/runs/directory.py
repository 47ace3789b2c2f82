"""A run's directory: `run.json`, `results/` as the benchmark's tools read it, and `confidence/` in the same layout."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pydantic

from jaxtrack.arrays import Flags, Floats
from jaxtrack.datasets import Dataset, Sequence
from jaxtrack.datasets.annotation_files import parse_row, read_numbered_rows
from jaxtrack.datasets.records import compute_fingerprint
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.protocols import PROTOCOLS, Protocol, Result, Start, get_benchmark, load_benchmark
from jaxtrack.protocols.starts import get_tre_starts
from jaxtrack.runs.result_files import DECIMALS, format_result, get_result_path, read_result
from jaxtrack.storage.files import write_text
from jaxtrack.storage.manifest import ManifestSpec, read_manifest, write_manifest

RUN = ManifestSpec("run.json", 1, ("results", "confidence", "overlays"))
STARTS_REVISION = 2  # in revision 1, TRE also started from boxes beyond the left or top edge


class _DataKeys(TypedDict):
    sequences: list[str]
    labels: str
    fingerprint: str


class _RequiredKeys(TypedDict):
    tracker: str
    protocol: str
    seeds: list[int]
    source: str
    data: _DataKeys


@dataclass(frozen=True)
class RunDirectory:
    path: Path
    manifest: dict[str, Any]
    dataset: Dataset

    @property
    def protocol(self) -> Protocol:
        protocol = PROTOCOLS[self.manifest["protocol"]]
        if protocol.name == "tre" and self.manifest.get("starts_revision", 1) == 1:
            return replace(protocol, get_starts=partial(get_tre_starts, min_coordinate=-np.inf))
        return protocol

    @property
    def name(self) -> str:
        """The name in reports."""
        return self.manifest.get("name") or self.manifest["tracker"]

    @property
    def repetitions(self) -> int:
        return len(self.manifest["seeds"])

    def record_execution(self, execution: dict[str, str]) -> None:
        """Add `execution` to the manifest's `resumed_with` if the run was started under another policy."""
        resumed_with = self.manifest.get("resumed_with", [])
        if execution not in [self.manifest.get("execution"), *resumed_with]:
            write_manifest(self.path, RUN, self.manifest | {"resumed_with": [*resumed_with, execution]})

    def _get_path(self, kind: str, sequence: Sequence, start: Start, repetition: int) -> Path:
        nested = self.repetitions > 1 or bool(self.protocol.vot_experiment)
        return self.path / kind / get_result_path(sequence.name, start, repetition, nested)

    def has_result(self, sequence: Sequence, start: Start, repetition: int) -> bool:
        return all(self._get_path(kind, sequence, start, repetition).exists() for kind in ("confidence", "results"))

    def write(self, sequence: Sequence, result: Result, confidence: Floats, lost: Flags, seconds: Floats) -> None:
        rows = "".join(
            f"{row_confidence:.4f},{is_lost:d},{time:.6g}\n"
            for row_confidence, is_lost, time in zip(confidence.tolist(), lost.tolist(), seconds.tolist())
        )
        result_key = sequence, result.start, result.repetition
        write_text(self._get_path("confidence", *result_key), "confidence,lost,seconds\n" + rows)
        write_text(
            self._get_path("results", *result_key),
            format_result(result, self.dataset.origin, bool(self.protocol.vot_experiment)),
        )

    def _read_result(self, sequence: Sequence, start: Start, repetition: int) -> Result:
        if not self._get_path("results", sequence, start, repetition).exists():
            raise InputError(
                f"{self.path}: has not finished {sequence.name}; run the same eval command again to resume"
            )
        path = self._get_path("results", sequence, start, repetition)
        result = read_result(path, sequence, start, repetition, self.dataset, self.protocol)
        if np.abs(result.boxes[0] - start.box).max() > 10.0**-DECIMALS:  # VOT's files have a code there, read as NaN
            raise InputError(f"{path}: starts from another first box than {sequence.name} now has; evaluate it again")
        return result

    def read_results(self, sequence: Sequence, with_details: bool = False) -> list[Result]:
        results = [
            self._read_result(sequence, start, repetition)
            for start in self.protocol.get_starts(sequence)
            for repetition in range(self.repetitions)
        ]
        if with_details:
            details = (self.read_details(sequence, result) for result in results)
            return [
                result._replace(confidence=rows[:, 0], seconds=rows[:, 2]) for result, rows in zip(results, details)
            ]
        return results

    def read_details(self, sequence: Sequence, result: Result) -> Floats:
        """(rows, 3): confidence, lost and seconds."""
        path = self._get_path("confidence", sequence, result.start, result.repetition)
        rows = [parse_row(path, *row, [3]) for row in read_numbered_rows(path)]
        if len(rows) != len(result.boxes):
            raise InputError(
                f"{path}: has {len(rows)} rows, expected {len(result.boxes)}; delete it, and resume the run"
            )
        return np.array(rows)


def is_run(path: Path) -> bool:
    return (path / RUN.file_name).is_file()


def read_run_manifest(path: Path) -> dict[str, Any]:
    """Return the manifest of the run in `path`. Raises InputError if it is missing or incomplete."""
    if not is_run(path):
        raise InputError(f"{path}: not a run directory; it has no {RUN.file_name}")
    manifest = read_manifest(path, RUN)
    try:
        pydantic.TypeAdapter(_RequiredKeys).validate_python(manifest)
    except pydantic.ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{path / RUN.file_name}: damaged: {key} is missing or invalid") from None
    if manifest["protocol"] not in PROTOCOLS:
        raise make_unknown_name_error(f"protocol in {path / RUN.file_name}", manifest["protocol"], PROTOCOLS)
    return manifest


def apply_run_benchmark(dataset: Dataset | None, manifest: Mapping[str, Any]) -> Dataset:
    """Return `dataset`, or else the run's, as the benchmark that the run named, unless `dataset` names its own."""
    if dataset and (dataset.benchmark or not manifest.get("benchmark")):
        return dataset
    return load_benchmark(dataset.source if dataset else manifest["source"], manifest.get("benchmark"))


def open_run(path: Path, dataset: Dataset | None = None) -> RunDirectory:
    """Open the run in `path`. `dataset` is needed if the data has moved. Raises InputError if its labels differ."""
    manifest = read_run_manifest(path)
    try:
        dataset = apply_run_benchmark(dataset, manifest).select(manifest["data"]["sequences"])
    except InputError as error:
        raise InputError(
            f"{path}: cannot read the data that it was run on ({error}); give its location with --data"
        ) from None
    if compute_fingerprint(dataset.sequences, with_frames=False) != manifest["data"]["labels"]:
        raise InputError(f"{path}: was run with other labels than those now in {dataset.source}")
    return RunDirectory(path, manifest, dataset)


def describe_training_overlap(provenance: Mapping[str, Any], dataset: Dataset) -> tuple[str, ...]:
    """Return notes if weights or settings were fitted on sequences of these names, even after a prefix like davis_."""
    trained = {name for names in provenance.get("trained_on", {}).values() for name in names}
    prefixed = (name.partition("_") for name in trained)
    trained |= {
        rest for prefix, _, rest in prefixed if prefix and get_benchmark(dataset).name.startswith(prefix.casefold())
    }
    videos = {
        sequence.name: sequence.name.rpartition("-")[0] if get_benchmark(dataset).names_objects else ""
        for sequence in dataset.sequences
    }
    overlapping = [name for name, video in videos.items() if name in trained or (video and video in trained)]
    listing = ", ".join(overlapping[:3]) + (", ..." if len(overlapping) > 3 else "")
    notes = [f"trained on {len(overlapping)} of these sequences ({listing})"] if overlapping else []
    if tuned := [name for name in provenance.get("tuned_on") or () if name in videos]:
        notes.append(f"its settings were tuned on {len(tuned)} of these sequences ({', '.join(tuned)})")
    return tuple(f"{note}, so this is not a test score" for note in notes)
