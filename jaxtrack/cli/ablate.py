from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jaxtrack.cli import common as cli


def command(
    study: Annotated[Path, Argument(metavar="STUDY.toml", help="The base, its variants, and the data.")],
    out: cli.Out,
    data: Annotated[
        list[str] | None, Option("--data", metavar="DATA", help="Evaluate on this instead; repeatable.")
    ] = None,
    train_data: Annotated[
        list[str] | None, Option("--train-data", metavar="DATA", help="Train on this instead; repeatable.")
    ] = None,
    plugins: cli.Plugins = None,
    batch: cli.Batch = None,
    executor: cli.Executor = "auto",
    workers: cli.Workers = None,
    as_json: cli.Json = False,
) -> None:
    """Compare variants with a base, training what is missing."""
    from jaxtrack import Options
    from jaxtrack.report.tables import as_plain
    from jaxtrack.runtime.process import set_up_process
    from jaxtrack.studies.ablation import ablate, make_ablation_table

    set_up_process()
    options = Options(batch, executor=executor, progress=True, workers=workers)
    rows = ablate(study, out, data, train_data, options)
    row_objects = [row._asdict() | {"difference": row.difference and row.difference._asdict()} for row in rows]
    result = {"rows": row_objects, "engine": options.summarize_statistics()}
    cli.print_result(as_json, result, as_plain(make_ablation_table(rows)), f"See {out / 'index.html'}")
