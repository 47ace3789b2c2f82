"""Scores results that are on disk."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxtrack.datasets import Dataset
from jaxtrack.datasets.status import Status
from jaxtrack.errors import InputError
from jaxtrack.protocols import EaoRange, Protocol, Scores, choose_protocol, score_results
from jaxtrack.protocols.scoring import Timing
from jaxtrack.runs.directory import (
    RunDirectory,
    apply_run_benchmark,
    describe_training_overlap,
    is_run,
    read_run_manifest,
)
from jaxtrack.runs.imported import ResultDirectory

_EQUIVALENT_PROTOCOLS = {
    "ope",
    "vot-unsupervised",
    "longterm",
}  # they run the tracker identically, and differ only in scoring


def score_run(
    run: RunDirectory, eao_range: EaoRange | None = None, protocol: Protocol | None = None, with_details: bool = False
) -> Scores:
    """Score `run` under `protocol`, by default its own. `with_details` also reads its confidences and times.

    Raises:
        InputError: The run is unfinished or damaged.
    """
    protocol = protocol or run.protocol
    with_details |= protocol.uses_confidence
    results = {sequence.name: run.read_results(sequence, with_details) for sequence in run.dataset.sequences}
    scores = score_results(
        run.dataset, protocol, results, eao_range, describe_training_overlap(run.manifest, run.dataset)
    )
    if not with_details:
        return scores
    seconds = np.concatenate(
        [result.seconds[result.status == Status.TRACKED] for runs in results.values() for result in runs]  # type: ignore[index]
    )
    return replace(scores, timing=Timing(len(seconds), float(seconds.sum())))


def score(
    dataset: Dataset,
    results: str | Path,
    *,
    protocol: str | None = None,
    sequences: Iterable[str] | None = None,
    eao_range: EaoRange | None = None,
) -> Scores:
    """Score a run, or any tracker's result files.

    Args:
        dataset: The ground truth.
        results: A run directory, or a directory of one tracker's results.
        protocol: By default the run's, or else the benchmark's.
        sequences: The names to score. By default the run's, or else all.
        eao_range: The sequence lengths that EAO averages over, for data that states none.

    Raises:
        InputError: A result is missing, malformed, or has the wrong number of rows.
    """
    directory = Path(results).expanduser()
    run_directory = directory.parent if directory.name == "results" else directory
    if is_run(run_directory):
        manifest = read_run_manifest(run_directory)
        run_protocol = manifest["protocol"]
        if protocol not in (None, run_protocol) and not {protocol, run_protocol} <= _EQUIVALENT_PROTOCOLS:
            raise InputError(f"{run_directory}: is a {run_protocol} run, which the protocol {protocol} cannot score")
        dataset = apply_run_benchmark(dataset, manifest)
        dataset = dataset.select(manifest["data"]["sequences"] if sequences is None else sequences)
        run = RunDirectory(run_directory, manifest, dataset)
        scores = score_run(run, eao_range, choose_protocol(dataset, protocol or run_protocol))
    else:
        if protocol is None and directory.name == "unsupervised":
            protocol = "vot-unsupervised"
        dataset = dataset.select(sequences)
        chosen_protocol = choose_protocol(dataset, protocol)
        imported = ResultDirectory(directory, dataset, chosen_protocol).read_all()
        scores = score_results(dataset, chosen_protocol, imported, eao_range)
    if not scores.scored:
        raise InputError(f"{dataset.source}: has only first boxes, so only its server can score results")
    return scores
