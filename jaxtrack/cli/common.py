"""Options that every command shares, and the printing of results."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from jaxtrack.errors import InputError
from jaxtrack.runtime.plugins import load_plugins

if TYPE_CHECKING:
    from jaxtrack.datasets import Dataset
    from jaxtrack.protocols import Scores
    from jaxtrack.tracker import Tracker

Data = Annotated[str, Argument(metavar="DATA", help="A dataset's directory, or tfds:NAME/SPLIT.")]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The directory to write to.")]
TRACKER_HELP = "One of `jaxtrack trackers`, module:Name or file.py:Name; then any ,KEY=VALUE. Default: dawn-rpn."
TrackerName = Annotated[str | None, Option("--tracker", metavar="NAME", help=TRACKER_HELP)]
BenchmarkName = Annotated[
    str | None, Option("--benchmark", metavar="NAME", help="Apply this benchmark's rules; see `jaxtrack data list`.")
]
Plugins = Annotated[
    list[str] | None,
    Option(
        "--plugin",
        metavar="MODULE",
        help="Import a module or file.py that registers parts; repeatable.",
        callback=lambda names: load_plugins(names) if names else None,
    ),
]
Workers = Annotated[
    int | None, Option("--workers", metavar="N", help="Processes for a tracker not in JAX. Default: one per core.")
]
Config = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="The tracker and its settings.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")]
Weights = Annotated[
    Path | None, Option("--weights", metavar="PATH", help="A training run's directory, or a weights file.")
]
ProtocolName = Annotated[
    str | None,
    Option(
        "--protocol",
        metavar="P",
        help="ope, tre, sre, vot-reset, vot-unsupervised, vot-anchors or longterm. Default: the dataset's own.",
    ),
]
Seeds = Annotated[int, Option("--seeds", metavar="N", help="Run with the seeds 0 to N-1.")]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, max=2**31 - 1, help="The random seed.")]
Names = Annotated[str | None, Option("--sequences", metavar="A,B", help="Only these sequences.")]
Batch = Annotated[
    int | None, Option("--batch", metavar="N", help="Batch slots for each tracker. Default: what suits the device.")
]
Executor = Annotated[
    Literal["auto", "per-core", "vectorized"],
    Option("--executor", help="One call per job, or one for all. auto: per-core on a CPU, else vectorized."),
]
Chunk = Annotated[int, Option("--chunk", metavar="N", help="Maximum frames in one compiled call.")]
EaoRange = Annotated[str | None, Option("--eao-range", metavar="LOW,HIGH", help="The lengths that EAO averages over.")]
Diagnostics = Annotated[
    bool, Option("--diagnostics", help="Draw attention, response and memory reads beside the picture.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]


def load_chosen_trackers(
    names: list[str] | None,
    configs: list[Path] | None,
    assignments: list[str] | None,
    weights: Path | None,
    labels: list[str] | None = None,
) -> list["Tracker"]:
    from jaxtrack.runs.registry import load_configured_trackers
    from jaxtrack.runtime.process import set_up_process

    set_up_process()
    return load_configured_trackers(names or (), configs or (), assignments or (), weights, labels or ())


def load_chosen_tracker(
    name: str | None, config: Path | None, assignments: list[str] | None, weights: Path | None
) -> "Tracker":
    return load_chosen_trackers([name] if name else [], [config] if config else [], assignments, weights)[0]


def load_data(source: str, benchmark: str | None, sequences: str | None = None) -> "Dataset":
    from jaxtrack.protocols import load_benchmark

    return load_benchmark(source, benchmark).select(split_names(sequences))


def split_names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def parse_eao_range(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    try:
        low, high = map(int, text.split(","))
    except ValueError:
        low = high = 0
    if not 2 <= low < high <= 100_000:
        raise InputError(f"--eao-range {text}: expected LOW,HIGH with 2 <= LOW < HIGH <= 100000")
    return low, high


def print_result(as_json: bool, result: dict[str, Any], *lines: object) -> None:
    print(json.dumps(result, default=str, allow_nan=False) if as_json else "\n".join(map(str, lines)))


def format_scores(scores: "Scores") -> list[str]:
    from jaxtrack.report.tables import Table, as_plain, format_metric

    rows = [*scores.sequences.items(), ("all", scores.metrics)]
    table = Table(
        ["sequence", *scores.metrics],
        [[name, *(format_metric(metric, row.get(metric)) for metric in scores.metrics)] for name, row in rows],
    )
    title = f"{scores.dataset.label}, {scores.protocol.name}" + (
        f", {scores.repetitions} runs" if scores.repetitions > 1 else ""
    )
    body = [as_plain(table), scores.scorer.description + "."] if scores.metrics else []
    return [title, *body, *(f"Note: {note}." for note in scores.all_notes)]
