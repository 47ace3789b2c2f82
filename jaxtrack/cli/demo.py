from pathlib import Path
from typing import Annotated

from typer import Option

from jaxtrack.cli import common as cli


def command(
    out: cli.Out = Path("demo"),
    tracker: Annotated[str | None, Option("--tracker", metavar="NAME", help="Only this tracker. Default: all.")] = None,
    config: cli.Config = None,
    assignments: cli.Assignments = None,
    weights: cli.Weights = None,
    plugins: cli.Plugins = None,
    count: Annotated[int, Option("--count", metavar="N", min=1, max=1000, help="Sequences to generate.")] = 4,
    seed: cli.Seed = 0,
    as_json: cli.Json = False,
) -> None:
    """Evaluate the trackers on generated sequences, with no download."""
    from jaxtrack import Options, tracker_names
    from jaxtrack.report.demo import run_demo
    from jaxtrack.report.tables import Table, as_plain, format_metric

    names = [tracker] if tracker or config or assignments or weights else tracker_names()
    trackers = [cli.load_chosen_tracker(name, config, assignments, weights) for name in names]
    scores = run_demo(out, trackers, count, seed, Options(progress=True))
    metrics = ["success_auc", "precision_20px", "center_error"]
    table = Table(
        ["tracker", *metrics],
        [
            [name, *(format_metric(metric, tracker_scores.metrics.get(metric)) for metric in metrics)]
            for name, tracker_scores in scores.items()
        ],
    )
    result = {
        "trackers": {name: tracker_scores.metrics for name, tracker_scores in scores.items()},
        "report": out / "index.html",
        "overlays": out / "overlays",
    }
    cli.print_result(
        as_json, result, as_plain(table), f"The report is {result['report']}", f"Videos are in {result['overlays']}"
    )
