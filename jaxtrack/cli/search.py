from pathlib import Path
from typing import Annotated

from typer import Option

from jaxtrack.cli import common as cli


def command(
    data: cli.Data,
    out: cli.Out,
    trials: Annotated[
        int, Option("--trials", metavar="N", help="Trials in all, those of an earlier call included.")
    ] = 50,
    tracker: cli.TrackerName = None,
    config: cli.Config = None,
    assignments: cli.Assignments = None,
    weights: cli.Weights = None,
    plugins: cli.Plugins = None,
    metric: Annotated[
        str | None, Option("--metric", metavar="NAME", help="Default: the benchmark's primary metric.")
    ] = None,
    space: Annotated[
        Path | None, Option("--space", metavar="FILE.toml", help="Default: the tracker's own ranges.")
    ] = None,
    sampler: Annotated[str, Option("--sampler", metavar="NAME", help="tpe, random or grid.")] = "tpe",
    population: Annotated[
        int | None,
        Option("--population", metavar="N", help="Maximum concurrent trials. Default: what fills the device."),
    ] = None,
    drop_early: Annotated[
        bool, Option("--drop-early/--no-drop-early", help="Drop bad trials on a part of the data.")
    ] = True,
    hold_out: Annotated[
        bool, Option("--hold-out/--no-hold-out", help="From 12 videos up, keep a third for checking.")
    ] = True,
    per_sequence: Annotated[
        bool, Option("--per-sequence", help="Search each sequence alone, with --trials for each.")
    ] = False,
    protocol: cli.ProtocolName = None,
    seeds: cli.Seeds = 1,
    seed: cli.Seed = 0,
    sequences: cli.Names = None,
    benchmark: cli.BenchmarkName = None,
    batch: cli.Batch = None,
    executor: cli.Executor = "auto",
    workers: cli.Workers = None,
    as_json: cli.Json = False,
) -> None:
    """Search a tracker's settings. Run it again to resume, or in several processes at once."""
    from jaxtrack import Options
    from jaxtrack.storage.files import read_toml
    from jaxtrack.studies.per_sequence import search_per_sequence
    from jaxtrack.studies.search import SearchConfig, search

    dataset = cli.load_data(data, benchmark, sequences)
    search_config = SearchConfig(
        trials,
        metric,
        read_toml(space) if space else None,
        sampler,
        protocol,
        seeds,
        population,
        drop_early,
        hold_out,
        seed=seed,
    )
    loaded_tracker = cli.load_chosen_tracker(tracker, config, assignments, weights)
    options = Options(batch, executor=executor, progress=True, workers=workers)
    outcome = (search_per_sequence if per_sequence else search)(loaded_tracker, dataset, out, search_config, options)
    best = out / "sequences" / "NAME" / "best.toml" if per_sequence else out / "best.toml"
    advice = "keep the starting settings or run more trials" if outcome.is_worse else f"use --config {best}"
    cli.print_result(
        as_json,
        outcome._asdict() | {"engine": options.summarize_statistics()},
        f"{outcome.trials} trials" if per_sequence else f"Best of {outcome.trials} trials: {outcome.summary}",
        outcome.verdict,
        f"See {out / 'index.html'}, and {advice}",
    )
