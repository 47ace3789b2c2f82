"""Tracks a dataset under a protocol, and scores the results."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Many
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxtrack.adapters.loading import as_tracker
from jaxtrack.datasets import Dataset, Sequence
from jaxtrack.datasets.records import compute_content_hash, compute_fingerprint
from jaxtrack.engine import BaseEngine, Job, Options, Track, run_jobs
from jaxtrack.engine.jobs import check_jobs
from jaxtrack.errors import InputError
from jaxtrack.protocols import EaoRange, Protocol, Result, Scores, Start, choose_protocol, score_results
from jaxtrack.runs.directory import (
    RUN,
    STARTS_REVISION,
    RunDirectory,
    describe_training_overlap,
    is_run,
    read_run_manifest,
)
from jaxtrack.runs.result_files import DECIMALS, round_as_stored
from jaxtrack.runs.scoring import score_run
from jaxtrack.runtime.distributed import get_local_shard, is_primary_process, sync_processes
from jaxtrack.runtime.limits import MAX_SEEDS
from jaxtrack.storage.files import hash_file
from jaxtrack.storage.manifest import ManifestSpec, lock_shared_directory, write_manifest
from jaxtrack.storage.migration import get_field_defaults
from jaxtrack.tracker import Tracker


class JobInfo(NamedTuple):
    start: Start
    repetitions: Many[int]  # a tracker that ignores its key fills them all from one job


class RunRequest(NamedTuple):
    """One run directory to fill."""

    tracker: Tracker
    directory: Path
    seeds: list[int]


def expand_seeds(seeds: int | Many[int]) -> list[int]:
    """Return `seeds` as a list. An integer N stands for 0 to N - 1."""
    count = seeds if isinstance(seeds, int) else len(seeds)
    if not 1 <= count <= MAX_SEEDS:
        raise InputError(f"the number of seeds must be in [1, {MAX_SEEDS}], got {count}")
    return list(range(seeds) if isinstance(seeds, int) else seeds)


def make_jobs(
    tracker: Tracker, sequences: Iterable[Sequence], protocol: Protocol, seeds: list[int]
) -> dict[Job, JobInfo]:
    """Return the jobs that `protocol` requires on `sequences`."""
    repetitions = range(len(seeds))
    groups = [[repetition] for repetition in repetitions] if tracker.stochastic else [list(repetitions)]
    jobs = {}
    for sequence in sequences:
        for start in protocol.get_starts(sequence):
            for group in groups:
                seed = seeds[group[0]]
                job = Job(tracker, sequence, start.box, start.frame, start.backwards, seed, protocol.reset_rule)
                jobs[job] = JobInfo(start, group)
    return jobs


def _make_results(info: JobInfo, track: Track, origin: int) -> Iterator[Result]:
    boxes = round_as_stored(np.vstack([info.start.box, track.boxes[1:]]), origin)
    confidence = np.round(track.confidence.astype(float), DECIMALS)
    return (Result(info.start, index, boxes, track.status, confidence=confidence) for index in info.repetitions)


def score_tracks(
    jobs: Mapping[Job, JobInfo],
    tracks: Mapping[Job, Track],
    dataset: Dataset,
    protocol: Protocol,
    eao_range: EaoRange | None = None,
) -> Scores:
    """Score the `jobs` of one tracker, on those sequences of `dataset` that they cover."""
    results: dict[str, list[Result]] = defaultdict(list)
    for job, info in jobs.items():
        results[job.sequence.name] += _make_results(info, tracks[job], dataset.origin)
    dataset = dataset if len(results) == len(dataset.sequences) else dataset.select(results)
    notes = describe_training_overlap(next(iter(jobs)).tracker.provenance, dataset)
    return score_results(dataset, protocol, results, eao_range, notes)


def score_trackers(
    trackers: Many[Tracker],
    dataset: Dataset,
    protocol: Protocol,
    seeds: list[int],
    engine: BaseEngine | Options,
    eao_range: EaoRange | None = None,
) -> list[Scores]:
    """Run `trackers` as one batch, in `engine` or in a new one with these options, and score each."""
    jobs_by_tracker = [make_jobs(tracker, dataset.sequences, protocol, seeds) for tracker in trackers]
    all_jobs = [job for jobs in jobs_by_tracker for job in jobs]
    tracks = dict(engine.run(all_jobs) if isinstance(engine, BaseEngine) else run_jobs(all_jobs, engine))
    return [score_tracks(jobs, tracks, dataset, protocol, eao_range) for jobs in jobs_by_tracker]


def get_tracker_identity(tracker: Tracker) -> dict[str, Any]:
    """Return everything about `tracker` that determines its results, as far as that can be known."""
    settings = asdict(tracker.settings)
    paths = {name: Path(value).expanduser() for name, value in settings.items() if isinstance(value, str)}
    files = {name: hash_file(path) for name, path in paths.items() if tracker.create_instance and path.is_file()}
    return {
        "tracker": tracker.name,
        "settings": settings,
        **{key: tracker.provenance.get(key) for key in ("weights_sha256", "code_sha256", "plugins")},
        "files_sha256": files or None,
    }


def get_run_identity(tracker: Tracker, dataset: Dataset, protocol: Protocol, seeds: list[int]) -> dict[str, Any]:
    """Return everything that determines the results."""
    return get_tracker_identity(tracker) | {
        "protocol": protocol.name,
        "seeds": seeds,
        "data": {
            "sequences": [sequence.name for sequence in dataset.sequences],
            "labels": compute_fingerprint(dataset.sequences, with_frames=False),
            "fingerprint": compute_fingerprint(dataset.sequences),
            "content": compute_content_hash(dataset.sequences),
        },
        "benchmark": dataset.benchmark,
    }


def adapt_manifest_spec(spec: ManifestSpec, tracker: Tracker) -> ManifestSpec:
    """Return `spec` for work with `tracker`, which may have gained settings since a manifest was written.

    Weights identify a tracker by themselves, under whichever name they were loaded.
    """
    return spec._replace(
        defaults={"settings": get_field_defaults(tracker.settings)},
        ignored_keys=("tracker",) if tracker.provenance.get("weights_sha256") else (),
    )


def sweep(
    tracker: Tracker | type,
    variants: Many[dict[str, Any]],
    dataset: Dataset,
    *,
    protocol: str | None = None,
    seeds: int | Many[int] = 1,
    eao_range: EaoRange | None = None,
    options: Options = Options(),
) -> list[Scores]:
    """Score each of several changes to the tracker's settings, in one batch over frames that are decoded once."""
    trackers = [as_tracker(tracker).with_settings(**changes) for changes in variants]
    return score_trackers(
        trackers, dataset, choose_protocol(dataset, protocol), expand_seeds(seeds), options, eao_range
    )


def complete_runs(
    requests: Many[RunRequest],
    dataset: Dataset,
    protocol: Protocol,
    options: Options,
    eao_range: EaoRange | None = None,
) -> list[Scores]:
    """Run the unfinished jobs of all `requests` as one batch, write each as it ends, and score each run."""
    jobs_by_run = [
        make_jobs(request.tracker, dataset.sequences, _get_resumed_protocol(request, dataset, protocol), request.seeds)
        for request in requests
    ]
    frame_counts = Counter[object]()
    for jobs in jobs_by_run:
        check_jobs(jobs)
        for job in jobs:
            frame_counts[job.video] += len(job)
    local_videos = get_local_shard(frame_counts)
    execution = asdict(options.policy)
    with ExitStack() as locks:
        runs = [_lock_run(locks, request, dataset, protocol, execution) for request in requests]
        unfinished = {
            job: (run, info)
            for run, jobs in zip(runs, jobs_by_run)
            for job, info in jobs.items()
            if not run.has_result(job.sequence, info.start, info.repetitions[-1])
        }
        with sync_processes():
            for run in runs:
                if is_primary_process() and any(own_run is run for own_run, _ in unfinished.values()):
                    run.record_execution(execution)
        with sync_processes():
            for job, track in run_jobs([job for job in unfinished if job.video in local_videos], options):
                run, info = unfinished[job]
                for result in _make_results(info, track, dataset.origin):
                    run.write(job.sequence, result, track.confidence, track.lost, track.seconds)
        return [score_run(run, eao_range) for run in runs]


def _get_resumed_protocol(request: RunRequest, dataset: Dataset, protocol: Protocol) -> Protocol:
    """Return `protocol` as the run in the request's directory was started with it."""
    if not is_run(request.directory):
        return protocol
    stored = RunDirectory(request.directory, read_run_manifest(request.directory), dataset).protocol
    return stored if stored.name == protocol.name else protocol


def _lock_run(
    locks: ExitStack, request: RunRequest, dataset: Dataset, protocol: Protocol, execution: dict[str, str]
) -> RunDirectory:
    manifest = locks.enter_context(
        lock_shared_directory(
            request.directory,
            adapt_manifest_spec(RUN, request.tracker),
            get_run_identity(request.tracker, dataset, protocol, request.seeds),
            dataset=dataset.label,
            source=dataset.source,
            trained_on=request.tracker.provenance.get("trained_on", {}),
            tuned_on=request.tracker.provenance.get("tuned_on"),
            loader=request.tracker.provenance.get("loader"),
            name=request.tracker.label,
            execution=execution,
            starts_revision=STARTS_REVISION,
        )
    )
    if request.tracker.label not in (None, manifest.get("name")):
        manifest["name"] = request.tracker.label
        if is_primary_process():
            write_manifest(request.directory, RUN, manifest)
    return RunDirectory(request.directory, manifest, dataset)


def evaluate(
    tracker: Tracker | type,
    dataset: Dataset,
    out: str | Path | None = None,
    *,
    protocol: str | None = None,
    seeds: int | Many[int] = 1,
    eao_range: EaoRange | None = None,
    options: Options = Options(),
) -> Scores:
    """Track `dataset` and score the results.

    Args:
        tracker: The tracker to run, or a class with `init(image, box)` and `update(image)`.
        dataset: The sequences to run it on.
        out: A directory to write each result to as it finishes. An interrupted run resumes there. Under
            `jax.distributed` the videos are split between the processes, which must all see it.
        protocol: By default, the benchmark's own.
        seeds: A number of seeds, from 0, or a list of them.
        eao_range: The sequence lengths that EAO averages over, for data that states none.
        options: How to run.

    Raises:
        InputError: A frame or box is invalid, or `out` holds a different run.
    """
    if out is None:
        return sweep(tracker, [{}], dataset, protocol=protocol, seeds=seeds, eao_range=eao_range, options=options)[0]
    request = RunRequest(as_tracker(tracker), Path(out).expanduser(), expand_seeds(seeds))
    return complete_runs([request], dataset, choose_protocol(dataset, protocol), options, eao_range)[0]


def get_directory_name(tracker: Tracker) -> str:
    """Return the name of the run of `tracker` among several."""
    return re.sub(r"[^\w .+-]|^\.", "-", tracker.display_name)


def evaluate_all(
    trackers: Many[Tracker | type],
    dataset: Dataset,
    out: str | Path | None = None,
    *,
    protocol: str | None = None,
    seeds: int | Many[int] = 1,
    eao_range: EaoRange | None = None,
    options: Options = Options(),
) -> dict[str, Scores]:
    """As `evaluate`, for several trackers over frames that are decoded once. Each run is written to `out`/NAME.

    Raises:
        InputError: Two trackers have the same name.
    """
    loaded = list(map(as_tracker, trackers))
    names = [tracker.display_name for tracker in loaded]
    if duplicates := [name for name, count in Counter(map(get_directory_name, loaded)).items() if count > 1]:
        raise InputError(f"tracker {duplicates[0]} is given more than once; give each its own name")
    chosen_protocol = choose_protocol(dataset, protocol)
    seeds = expand_seeds(seeds)
    if out is None:
        return dict(zip(names, score_trackers(loaded, dataset, chosen_protocol, seeds, options, eao_range)))
    requests = [RunRequest(tracker, Path(out).expanduser() / get_directory_name(tracker), seeds) for tracker in loaded]
    return dict(zip(names, complete_runs(requests, dataset, chosen_protocol, options, eao_range)))
