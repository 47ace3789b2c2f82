from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jaxtrack.cli import common as cli

_RUN_FORMATS = "got10k, pysot, pytracking, vot, got10k-submission or trackingnet-submission"
_FORMATS = f"mot, coco, cvat or yolo; for a run also {_RUN_FORMATS}."


def command(
    run: Annotated[Path, Argument(metavar="RESULT", help="A run, or the output directory of track.")],
    format: Annotated[str, Option("--format", metavar="F", help=_FORMATS)],
    out: Annotated[Path | None, Option("--out", metavar="DIR", help="Default: RESULT/exports/F.")] = None,
    data: Annotated[
        str | None, Option("--data", metavar="DATA", help="Where the data or the video is, if it has moved.")
    ] = None,
    images: Annotated[
        bool, Option("--images/--no-images", help="Include the frames in mot, coco, cvat and yolo.")
    ] = True,
    as_json: cli.Json = False,
) -> None:
    """Write a result for an annotation tool, another toolkit or a server."""
    from jaxtrack import export

    path = export(run, format, out, data, images=images)
    cli.print_result(as_json, {"export": path}, f"Exported to {path}")
