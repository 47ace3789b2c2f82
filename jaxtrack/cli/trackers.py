from dataclasses import fields
from typing import Annotated

from typer import Argument

from jaxtrack.cli import common as cli


def command(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None,
    weights: cli.Weights = None,
    plugins: cli.Plugins = None,
    as_json: cli.Json = False,
) -> None:
    """List the trackers, or one's settings with their defaults and ranges."""
    from jaxtrack import load_tracker, tracker_names
    from jaxtrack.report.tables import Table, as_plain

    if name is None:
        from jaxtrack.adapters.loading import OPENCV_NAMES

        result = {"trackers": tracker_names(), "opencv": OPENCV_NAMES}
        return cli.print_result(as_json, result, *tracker_names(), *OPENCV_NAMES)
    defaults = load_tracker(name, weights).settings
    settings = {field.name: {"default": getattr(defaults, field.name), **field.metadata} for field in fields(defaults)}
    rows = [
        [
            key,
            str(item["default"]),
            "" if item.get("low") is None else "{low:g} to {high:g}".format(**item),
            item.get("description", ""),
        ]
        for key, item in settings.items()
    ]
    cli.print_result(
        as_json,
        {"tracker": name, "settings": settings},
        as_plain(Table(["setting", "default", "range", "meaning"], rows)),
    )
