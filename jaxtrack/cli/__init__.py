"""The `jaxtrack` command. Each subcommand imports what it needs when it runs, so that `--help` is fast."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Annotated

import typer
from typer import Option

from jaxtrack.cli import ablate, bench, data, demo, evaluate, export, report, score, search, track, trackers, trax
from jaxtrack.errors import InputError


def _join_cluster(
    distributed: Annotated[
        bool, Option("--distributed", help="Be one of several processes that Slurm, Open MPI or Kubernetes started.")
    ] = False,
    coordinator: Annotated[
        str | None, Option("--coordinator", metavar="HOST:PORT", help="Or join manually: where process 0 listens.")
    ] = None,
    processes: Annotated[int | None, Option("--processes", metavar="N", min=1, help="The number of processes.")] = None,
    process: Annotated[
        int | None, Option("--process", metavar="I", min=0, help="This process's index, from 0.")
    ] = None,
) -> None:
    if distributed or (coordinator, processes, process) != (None, None, None):
        from jaxtrack.runtime.cluster import join_cluster

        join_cluster(coordinator, processes, process)
        # Gloo writes to standard output, which is reserved for results.
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)


def _build_app() -> typer.Typer:
    app = typer.Typer(
        help="Batched single-object tracking in JAX.",
        callback=_join_cluster,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in (demo, track, evaluate, score, report, export, search, ablate, bench, trackers, trax):
        app.command("eval" if module is evaluate else module.__name__.rpartition(".")[2])(module.command)
    for entry in entry_points(group="jaxtrack.commands"):
        app.command(entry.name)(entry.load())
    app.add_typer(data.app, name="data")
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # OpenCV would log a corrupt image beside our one-line error
    # Importing and tracing create many long-lived objects, and collecting them slows startup and exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        return (
            _build_app()(
                list(sys.argv[1:] if arguments is None else arguments) or ["--help"], "jaxtrack", standalone_mode=False
            )
            or 0
        )
    except typer.TyperException as error:
        message = error.format_message()  # type: ignore[attr-defined]
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    print("error:", "".join(character if character.isprintable() else " " for character in message), file=sys.stderr)
    return 2
