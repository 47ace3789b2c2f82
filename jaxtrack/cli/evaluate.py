from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from jaxtrack.cli import common as cli


def command(
    data: cli.Data,
    out: cli.Out,
    tracker_names: Annotated[
        list[str] | None,
        Option("--tracker", metavar="NAME", help=f"{cli.TRACKER_HELP} If repeated, each run is written to DIR/NAME."),
    ] = None,
    configs: Annotated[
        list[Path] | None, Option("--config", metavar="FILE.toml", help="A tracker and its settings; repeatable.")
    ] = None,
    labels: Annotated[
        list[str] | None, Option("--name", metavar="NAME", help="The run's name in reports; one for each tracker.")
    ] = None,
    assignments: cli.Assignments = None,
    weights: cli.Weights = None,
    plugins: cli.Plugins = None,
    protocol: cli.ProtocolName = None,
    seeds: cli.Seeds = 1,
    sequences: cli.Names = None,
    benchmark: cli.BenchmarkName = None,
    batch: cli.Batch = None,
    executor: cli.Executor = "auto",
    workers: cli.Workers = None,
    chunk: cli.Chunk = 32,
    eao_range: cli.EaoRange = None,
    overlay: Annotated[bool, Option("--overlay", help="Also write a video of each sequence.")] = False,
    diagnostics: cli.Diagnostics = False,
    as_json: cli.Json = False,
) -> None:
    """Track a dataset and score it. Run it again to resume."""
    from jaxtrack import Options, evaluate, evaluate_all
    from jaxtrack.runs.evaluation import get_directory_name

    dataset = cli.load_data(data, benchmark, sequences)
    options = Options(batch, chunk, executor, progress=True, workers=workers)
    trackers = cli.load_chosen_trackers(tracker_names, configs, assignments, weights, labels)
    keywords: dict[str, Any] = {"protocol": protocol, "seeds": seeds, "eao_range": cli.parse_eao_range(eao_range)}
    if len(trackers) == 1:
        directories = [out]
        all_scores = [evaluate(trackers[0], dataset, out, options=options, **keywords)]
    else:
        directories = [out / get_directory_name(tracker) for tracker in trackers]
        all_scores = list(evaluate_all(trackers, dataset, out, options=options, **keywords).values())
    results = {}
    lines = []
    for tracker, directory, scores in zip(trackers, directories, all_scores):
        if overlay or diagnostics:
            from jaxtrack.runs.directory import open_run
            from jaxtrack.runs.overlays import write_overlays

            write_overlays(open_run(directory, dataset), tracker, replace(options, diagnostics=diagnostics))
        results[tracker.display_name] = scores.as_json() | {"tracker": tracker.name, "run": directory}
        lines += [*cli.format_scores(scores), f"The run of {tracker.display_name} is in {directory}"]
    result = results[trackers[0].display_name] if len(trackers) == 1 else {"trackers": results}
    cli.print_result(as_json, result | {"engine": options.summarize_statistics()}, *lines)
