import re
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jaxtrack.cli import common as cli
from jaxtrack.errors import InputError


def _parse_box(text: str) -> tuple[list[float], int]:
    box, _, frame = text.partition("@")
    try:
        x, y, w, h = map(float, re.split(r"[,;\s]+", box.strip(" ()[]")))
        return [x, y, w, h], int(frame or 0)
    except ValueError:
        raise InputError(f"--box {text}: expected X,Y,W,H or X,Y,W,H@FRAME") from None


def command(
    video: Annotated[
        str,
        Argument(
            metavar="VIDEO", help="A video file, a directory of frames, - for standard input, a URL, or camera:N."
        ),
    ],
    out: cli.Out,
    boxes: Annotated[
        list[str] | None, Option("--box", metavar="X,Y,W,H[@FRAME]", help="A target's first box, 0-based; repeatable.")
    ] = None,
    keyframes: Annotated[
        Path | None,
        Option("--keyframes", metavar="FILE", help="Rows of frame,target,x,y,w,h, or a CVAT or Label Studio file."),
    ] = None,
    bidirectional: Annotated[bool, Option("--bidirectional", help="Also track backwards from each keyframe.")] = False,
    grid: Annotated[
        int | None, Option("--grid", metavar="FRAME", help="Instead, draw a labeled grid on this frame.")
    ] = None,
    tracker: cli.TrackerName = None,
    config: cli.Config = None,
    assignments: cli.Assignments = None,
    weights: cli.Weights = None,
    plugins: cli.Plugins = None,
    seed: cli.Seed = 0,
    executor: cli.Executor = "auto",
    overlay: Annotated[bool, Option("--overlay/--no-overlay", help="Write overlay.mp4 and review.html.")] = True,
    diagnostics: cli.Diagnostics = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier result in DIR.")] = False,
    as_json: cli.Json = False,
) -> None:
    """Track boxes in a video. Writes boxes.csv, overlay.mp4 and review.html, on which boxes can be drawn."""
    if sum(map(bool, (boxes, keyframes, grid is not None))) > 1:
        raise InputError("give only one of --box, --keyframes and --grid")
    if grid is not None:
        from jaxtrack.media.overlay import write_grid

        path = write_grid(Path(video), grid, out, overwrite)
        return cli.print_result(as_json, {"grid": path}, f"Read the box's left, top, width and height from {path}")
    parsed_boxes = list(map(_parse_box, boxes or ()))
    from jaxtrack import Options, track
    from jaxtrack.boxes import has_area

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # `track` then completes its files
    result = track(
        cli.load_chosen_tracker(tracker, config, assignments, weights),
        video,
        [box for box, _ in parsed_boxes],
        out,
        starts=[start for _, start in parsed_boxes],
        keyframes=keyframes,
        bidirectional=bidirectional,
        seed=seed,
        overlay=overlay,
        overwrite=overwrite,
        options=Options(executor=executor, diagnostics=diagnostics, progress=True),
    )
    written = {"boxes": out / "boxes.csv"}
    written |= {"overlay": out / "overlay.mp4", "review": out / "review.html"} if overlay else {}
    targets = [
        {"name": name, "frames": int(has_area(rows.boxes).sum()), "lost": int(rows.lost.sum())}
        for name, rows in zip(result.names, result)
    ]
    lines = ["target {name}: {frames} frames, lost on {lost}".format(**target) for target in targets]
    lines += [f"Wrote {path}" for path in written.values()]
    if not targets:
        lines = [f"Open {written['review']}, draw the first boxes, save them, and pass that file with --keyframes"]
    cli.print_result(as_json, {**written, "targets": targets, "frames_tracked": result.tracked_frame_count}, *lines)
