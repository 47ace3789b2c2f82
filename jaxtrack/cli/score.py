from pathlib import Path
from typing import Annotated

from typer import Argument

from jaxtrack.cli import common as cli


def command(
    data: cli.Data,
    results: Annotated[Path, Argument(metavar="RESULTS", help="One tracker's result files, or a run.")],
    protocol: cli.ProtocolName = None,
    sequences: cli.Names = None,
    benchmark: cli.BenchmarkName = None,
    eao_range: cli.EaoRange = None,
    as_json: cli.Json = False,
) -> None:
    """Score any tracker's result files."""
    from jaxtrack import InputError, score
    from jaxtrack.runs.imported import MissingSequenceError

    dataset = cli.load_data(data, benchmark)
    names = cli.split_names(sequences)
    try:
        scores = score(dataset, results, protocol=protocol, sequences=names, eao_range=cli.parse_eao_range(eao_range))
    except MissingSequenceError as error:
        raise InputError(f"{error}; --sequences scores a subset") from None
    cli.print_result(as_json, scores.as_json(), *cli.format_scores(scores))
