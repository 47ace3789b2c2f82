from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from jaxtrack.cli import common as cli

app = Typer(help="List, download, check, prepare and generate datasets.", rich_markup_mode=None)


@app.command("list")
def list_layouts(as_json: cli.Json = False) -> None:
    """The layouts that are recognized, and the datasets that can be downloaded."""
    from jaxtrack.datasets.download import SOURCES
    from jaxtrack.datasets.layouts import LAYOUTS
    from jaxtrack.protocols.benchmarks import BENCHMARKS

    layouts = {layout.name: layout.file_pattern for layout in LAYOUTS}
    lines = [f"{name:14} {shape}" for name, shape in layouts.items()]
    lines += ["", f"For --benchmark: {', '.join(BENCHMARKS)}", f"To download: {', '.join(SOURCES)}"]
    cli.print_result(as_json, {"layouts": layouts, "benchmarks": list(BENCHMARKS), "downloads": list(SOURCES)}, *lines)


@app.command()
def check(data: cli.Data, benchmark: cli.BenchmarkName = None, as_json: cli.Json = False) -> None:
    """Check that eval can run: read every label, and decode every frame."""
    from jaxtrack.protocols.checking import check_dataset

    dataset = cli.load_data(data, benchmark)
    decoded = check_dataset(dataset, progress=True)
    frame_count = sum(map(len, dataset.sequences))
    result = {
        "dataset": dataset.label,
        "layout": dataset.layout,
        "sequences": [sequence.name for sequence in dataset.sequences],
    }
    cli.print_result(
        as_json,
        {**result, "frames": frame_count, "images": decoded},
        f"{dataset.label}: {frame_count} frames of labels, {decoded} images, no errors",
    )


@app.command()
def download(
    name: Annotated[str, Argument(metavar="NAME", help="See `jaxtrack data list`.")],
    out: cli.Out,
    sequences: cli.Names = None,
    mirror: Annotated[str | None, Option("--mirror", metavar="URL", help="A server with the same paths.")] = None,
    as_json: cli.Json = False,
) -> None:
    """Download and unpack a public dataset. Run it again to resume."""
    from jaxtrack.datasets.download import download

    download(name, out, sequences=cli.split_names(sequences), mirror=mirror, progress=True)
    cli.print_result(as_json, {"data": out}, f"{name} is in {out}")


@app.command()
def prepare(
    directory: Annotated[Path, Argument(metavar="DIR", help="A dataset's directory.")],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Default: the directory's.")] = None,
    as_json: cli.Json = False,
) -> None:
    """Prepare a dataset for tensorflow-datasets, in TFDS_DATA_DIR."""
    import sys
    from contextlib import redirect_stdout

    from jaxtrack.datasets.tfds.builder import prepare

    with redirect_stdout(sys.stderr):  # tensorflow-datasets prints its progress
        names = prepare(directory, name)
    cli.print_result(as_json, {"prepared": names}, *names)


@app.command()
def generate(
    out: cli.Out,
    count: Annotated[int, Option("--count", metavar="N", min=1, max=1000, help="Sequences.")] = 40,
    frame_count: Annotated[int, Option("--frames", metavar="N", min=2, max=10_000, help="Frames in each.")] = 120,
    kinds: Annotated[str | None, Option("--kinds", metavar="A,B", help="Default: all, in turn.")] = None,
    seed: cli.Seed = 0,
    as_json: cli.Json = False,
) -> None:
    """Generate seeded sequences of the kinds occlusion, look-alikes, blur, change, out-of-view and crowd."""
    from jaxtrack.datasets.synthetic import KINDS, write_synthetic_dataset

    write_synthetic_dataset(out, count, seed, frame_count, cli.split_names(kinds) or KINDS)
    cli.print_result(as_json, {"data": out}, f"{count} sequences are in {out}")
