from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jaxtrack.cli import common as cli
from jaxtrack.errors import InputError


def _parse_names(names: list[str], runs: list[Path]) -> dict[str, str]:
    if all("=" in name for name in names):
        return {old: new for old, _, new in (name.partition("=") for name in names)}
    if len(names) != len(runs):
        raise InputError(f"--name is given {len(names)} times for {len(runs)} runs; write --name RUN=NAME")
    return dict(zip(map(str, runs), names))


def command(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Runs, and directories of other trackers' results.")],
    out: cli.Out,
    data: Annotated[
        list[str] | None, Option("--data", metavar="DATA", help="Data that no run was made on, or that has moved.")
    ] = None,
    baseline: Annotated[
        str | None, Option("--baseline", metavar="NAME", help="Give paired differences from this tracker.")
    ] = None,
    names: Annotated[
        list[str] | None,
        Option(
            "--name", metavar="RUN=NAME", help="Rename a run, given by directory or name; or one NAME for each RUN."
        ),
    ] = None,
    benchmark: cli.BenchmarkName = None,
    protocol: cli.ProtocolName = None,
    eao_range: cli.EaoRange = None,
    as_json: cli.Json = False,
) -> None:
    """Compare runs in one HTML page, with figures and tables for papers."""
    from jaxtrack import write_report

    page = write_report(
        runs,
        out,
        datasets=[cli.load_data(source, benchmark) for source in data or ()],
        baseline=baseline,
        names=_parse_names(names or [], runs),
        protocol=protocol,
        eao_range=cli.parse_eao_range(eao_range),
    )
    cli.print_result(as_json, {"report": page}, f"The report is {page}")
