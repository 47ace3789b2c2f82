"""A run's results as other toolkits and the benchmarks' servers read them."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.datasets import Sequence
from jaxtrack.errors import InputError
from jaxtrack.protocols import Result, get_benchmark
from jaxtrack.protocols.otb_names import format_otb_name
from jaxtrack.runs.directory import RunDirectory
from jaxtrack.runs.result_files import format_result, get_result_path
from jaxtrack.storage.files import check_no_overwrite, write_atomically, write_new_texts

Files = Iterator[tuple[str, str]]  # relative path, text

_GOT10K_DIRECTORIES = {"OTB-100": "OTB2015", "OTB-2013": "OTB2013", "TB-50": "OTBtb50"}


def _sanitize_name(name: str) -> str:
    return re.sub(r"[^\w+-]", "_", name)


def _format_columns(*columns: Floats) -> str:
    return "".join(",".join(f"{value:.8f}" for value in row) + "\n" for row in zip(*columns))


def _check_protocol(run: RunDirectory, format: str, *protocols: str) -> None:
    if run.protocol.name not in protocols:
        raise InputError(f"{run.path}: is a {run.protocol.name} run, and {format} reads only {', '.join(protocols)}")


def _iterate_results(run: RunDirectory) -> Iterator[tuple[Sequence, Result, Floats]]:
    """Each result, with its seconds per frame."""
    for sequence in run.dataset.sequences:
        for result in run.read_results(sequence):
            yield sequence, result, run.read_details(sequence, result)[:, 2]


def _get_tracker_name(run: RunDirectory, result: Result | None = None) -> str:
    """Readers without repetitions get each seed as a tracker of its own."""
    seed = f"_seed{run.manifest['seeds'][result.repetition]}" if result and run.repetitions > 1 else ""
    return _sanitize_name(run.name) + seed


def _export_repetitions(run: RunDirectory, prefix: str = "") -> Files:
    """GOT-10k's and VOT's layout, with one column of times for each repetition."""
    for sequence in run.dataset.sequences:
        results = run.read_results(sequence)
        for result in results:
            path = get_result_path(sequence.name, result.start, result.repetition, nested=True).as_posix()
            yield prefix + path, format_result(result, run.dataset.origin, bool(run.protocol.vot_experiment))
        yield (
            f"{prefix}{sequence.name}/{sequence.name}_time.txt",
            _format_columns(*(run.read_details(sequence, result)[:, 2] for result in results)),
        )


def _get_file_stem(run: RunDirectory, name: str, separator: str, numbers_human4: bool = True) -> str:
    return format_otb_name(name, separator, numbers_human4) if get_benchmark(run.dataset).has_otb_names else name


def _export_got10k(run: RunDirectory) -> Files:
    _check_protocol(run, "got10k", "ope", "vot-reset", "vot-unsupervised")
    quirks = get_benchmark(run.dataset).got10k_export
    name = run.dataset.name
    directory = quirks.directory or _sanitize_name(_GOT10K_DIRECTORIES.get(name, name.split()[0]))
    if run.protocol.vot_experiment:
        yield from _export_repetitions(run, f"{directory}/{_get_tracker_name(run)}/{run.protocol.vot_experiment}/")
    elif quirks.repetitions_directory:
        yield from _export_repetitions(run, f"{quirks.repetitions_directory}/{_get_tracker_name(run)}/")
    else:
        for sequence, result, seconds in _iterate_results(run):
            name = _get_file_stem(run, sequence.name, ".", numbers_human4=False)
            rows = np.pad(np.arange(len(seconds)), (quirks.leading_rows.get(sequence.name, 0), 0))
            selected = result._replace(boxes=result.boxes[rows], status=result.status[rows])
            yield (
                f"{directory}/{_get_tracker_name(run, result)}/{name}.txt",
                format_result(selected, run.dataset.origin),
            )
            yield f"{directory}/{_get_tracker_name(run, result)}/times/{name}_time.txt", _format_columns(seconds[rows])


def _export_pysot(run: RunDirectory) -> Files:
    _check_protocol(run, "pysot", "ope", "vot-reset")
    if run.protocol.vot_experiment:
        yield from _export_repetitions(run, f"{_get_tracker_name(run)}/baseline/")
    else:
        for sequence, result, _ in _iterate_results(run):
            yield f"{_get_tracker_name(run, result)}/{sequence.name}.txt", format_result(result, run.dataset.origin)


def _export_pytracking(run: RunDirectory) -> Files:
    _check_protocol(run, "pytracking", "ope")
    prefix = get_benchmark(run.dataset).pytracking_prefix
    for sequence, result, seconds in _iterate_results(run):
        parameters = f"default_{result.repetition:03d}" if run.repetitions > 1 else "default"
        stem = f"{_get_tracker_name(run)}/{parameters}/{prefix}{_get_file_stem(run, sequence.name, '_')}"
        yield f"{stem}.txt", format_result(result, run.dataset.origin, separator="\t")
        yield f"{stem}_time.txt", _format_columns(seconds)


def _export_vot(run: RunDirectory) -> Files:
    _check_protocol(run, "vot", "vot-reset", "vot-unsupervised", "vot-anchors", "longterm")
    for sequence, result, seconds in _iterate_results(run):
        is_anchored = bool(result.start.label)  # the toolkit has no repetitions of these
        path = get_result_path(sequence.name, result.start, 0 if is_anchored else result.repetition, nested=True)
        tracker_name = _get_tracker_name(run, result if is_anchored else None)
        stem = f"{tracker_name}/{run.protocol.vot_experiment}/{path.as_posix()[:-4]}"
        yield f"{stem}.txt", format_result(result, run.dataset.origin, coded=True)
        yield f"{stem}_time.value", _format_columns(seconds)
        if run.protocol.uses_confidence:  # the toolkit has none on the first row
            yield f"{stem}_confidence.value", "\n" + _format_columns(run.read_details(sequence, result)[1:, 0])


def _check_submission(run: RunDirectory, format: str, max_repetitions: int) -> None:
    _check_protocol(run, "a server", "ope")
    dataset = run.dataset
    if get_benchmark(dataset).submission_format != format:
        raise InputError(f"{run.path}: was run on {dataset.name}, which is not in the layout of that server's data")
    if dataset.split != "test" or len(dataset.sequences) != dataset.full_size:
        raise InputError(f"{run.path}: was run on {dataset.label}, but the server takes the whole test split")
    if run.repetitions > max_repetitions:
        raise InputError(f"{run.path}: has {run.repetitions} seeds, and the server takes at most {max_repetitions}")


def _export_got10k_submission(run: RunDirectory) -> Files:
    _check_submission(run, "got10k-submission", max_repetitions=3)
    return _export_repetitions(run)


def _export_trackingnet_submission(run: RunDirectory) -> Files:
    _check_submission(run, "trackingnet-submission", max_repetitions=1)
    return ((f"{sequence.name}.txt", format_result(result, 0)) for sequence, result, _ in _iterate_results(run))


FORMATS: dict[str, Callable[[RunDirectory], Files]] = {
    "got10k": _export_got10k,
    "pysot": _export_pysot,
    "pytracking": _export_pytracking,
    "vot": _export_vot,
    "got10k-submission": _export_got10k_submission,
    "trackingnet-submission": _export_trackingnet_submission,
}


def export_run(run: RunDirectory, format: str, directory: Path, replaces_zip: bool) -> Path:
    """Write `run` in one of `FORMATS`, and return `directory`, or a submission's zip file in it."""
    files = dict(FORMATS[format](run))  # all at once, so that an error is raised before anything is written
    if not format.endswith("-submission"):
        write_new_texts(directory, files)
        return directory
    name = f"{_get_tracker_name(run)}.zip"
    check_no_overwrite(directory, [] if replaces_zip else [name])
    with write_atomically(directory / name) as temporary_path, ZipFile(temporary_path, "w", ZIP_DEFLATED) as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return directory / name
