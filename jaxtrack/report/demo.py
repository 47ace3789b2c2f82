"""Evaluates trackers on synthetic sequences, and writes a report and overlays. It downloads nothing."""

from collections.abc import Sequence
from pathlib import Path

from jaxtrack.datasets import load_dataset
from jaxtrack.datasets.synthetic import write_synthetic_dataset
from jaxtrack.engine import Options
from jaxtrack.media.overlay import write_overlay
from jaxtrack.protocols import Scores
from jaxtrack.report.comparison import write_report
from jaxtrack.runs.directory import open_run
from jaxtrack.runs.evaluation import evaluate_all
from jaxtrack.runs.overlays import load_overlay_track
from jaxtrack.storage.manifest import ManifestSpec, lock_output_directory
from jaxtrack.tracker import Tracker

DEMO = ManifestSpec("demo.json", 1, ("generated", "runs", "overlays", "index.html"))


def run_demo(
    output_directory: Path, trackers: Sequence[Tracker], sequence_count: int, seed: int, options: Options
) -> dict[str, Scores]:
    with lock_output_directory(output_directory, DEMO, {"sequences": sequence_count, "seed": seed}):
        write_synthetic_dataset(output_directory / "generated", sequence_count, seed, overwrite=True)
        dataset = load_dataset(output_directory / "generated")
        scores = evaluate_all(trackers, dataset, output_directory / "runs", options=options)
        runs = [open_run(output_directory / "runs" / name, dataset) for name in scores]
        for sequence in dataset.sequences:
            tracks = [load_overlay_track(run, sequence) for run in runs]
            write_overlay(
                output_directory / "overlays" / f"{sequence.name}.mp4", sequence.images, tracks, sequence.boxes
            )
        write_report([run.path for run in runs], output_directory, datasets=[dataset])
    return scores
