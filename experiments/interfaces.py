"""Times each interface that users call, on small and large inputs, with a warm compile cache."""

import argparse
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from environments import time_command

from jaxtrack import Sequence, load_dataset, load_tracker
from jaxtrack.datasets.synthetic import generate_sequence, write_synthetic_dataset
from jaxtrack.engine import Job, run_jobs
from jaxtrack.frame import as_frame
from jaxtrack.media.images import InMemoryFrames
from jaxtrack.media.overlay import OverlayTrack, write_overlay
from jaxtrack.protocols.checking import check_dataset
from jaxtrack.report.tables import Table, as_markdown
from jaxtrack.runs.speed import load_into_memory, measure_speed
from jaxtrack.runtime.process import set_up_process

PAIRS = {"wisard": "babenko", "wisard-auto": "babenko", "dawn-lite": "otb", "dawn-rpn": "otb"}


def measure_seconds(work: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    work()
    return time.perf_counter() - start_time


def measure_minimum(measure: Callable[[], float]) -> float:
    """Return the minimum of three calls, or of as many as start within 30 seconds. The first may have to compile."""
    start_time = time.perf_counter()
    return min(measure() for attempt in range(3) if not attempt or time.perf_counter() - start_time < 30)


def time_warm_command(output_directory: Path, *arguments: object) -> float:
    def time_new_run() -> float:
        shutil.rmtree(output_directory, ignore_errors=True)  # or the command would resume
        return time_command(*arguments, "--out", output_directory)[0]

    return measure_minimum(time_new_run)


def time_jobs(jobs: list[Job]) -> float:
    return measure_seconds(lambda: list(run_jobs(jobs)))


def make_sequence(size: tuple[int, int], side: int, frame_count: int) -> Sequence:
    """A generated sequence at another frame size, with a square box about its target."""
    generated = generate_sequence(3, frame_count=min(frame_count, 24))
    images = [cv2.resize(image, size) for image in generated.frames.images]
    center = (generated.boxes[0, :2] + generated.boxes[0, 2:] / 2) * size / generated.size
    frame_indices = [abs((number + 23) % 46 - 23) for number in range(frame_count)]
    boxes = np.tile(np.r_[center - side / 2, side, side], (frame_count, 1))
    return Sequence("scene", boxes, InMemoryFrames([images[index] for index in frame_indices]))


def time_frame_copy(sequence: Sequence) -> float:
    return measure_seconds(lambda: [as_frame(image).size for image in sequence.frames.images]) / len(sequence)


def measure_sizes(names: list[str], data: Path, temporary_directory: Path) -> Table:
    cases = [((320, 240), 10), ((320, 240), 100), ((1920, 1080), 100), ((1920, 1080), 500)]
    scenes = [make_sequence(size, side, 64) for size, side in cases]
    rows = []
    for name in names:
        speeds = [measure_speed(load_tracker(name), [item], seeds=4) for item in scenes]
        rows.append([name, *(f"{speed.fps_batched:,.0f} / {speed.fps_single:,.0f}" for speed in speeds)])
    copying = map(time_frame_copy, scenes)
    rows.append(["Copying a frame alone", *(f"{1000 * item:.2f} ms" for item in copying)])
    return Table(["4 slots / one stream, fps", *(f"{w}x{h}, box {side}" for (w, h), side in cases)], rows)


def measure_slots(names: list[str], data: Path, temporary_directory: Path) -> Table:
    cases = {
        "1 slot": [256],
        "16 slots": [64] * 16,
        "256 slots": [16] * 256,
        "16, of 4 to 512 frames": np.geomspace(4, 512, 16),
    }
    total = make_sequence((640, 480), 60, 512)
    rows = []
    for name in names:
        tracker = load_tracker(name)
        rates = []
        for lengths in [[2], *cases.values()]:
            jobs = [
                Job(tracker, replace(total, boxes=total.boxes[: int(length)]), total.boxes[0]) for length in lengths
            ]
            rates.append(sum(map(len, jobs)) / time_jobs(jobs))
        rows.append([name, *(f"{rate:,.0f}" for rate in rates[1:])])
    return Table(["fps", *cases], rows)


def measure_commands(names: list[str], data: Path, temporary_directory: Path) -> Table:
    video = make_sequence((1920, 1080), 100, 100)
    rows = []
    empty_track = OverlayTrack("", 0, np.zeros_like(video.boxes), np.ones(len(video)), np.zeros(len(video), bool))
    write_overlay(temporary_directory / "clip.mp4", video.images, [empty_track])
    write_synthetic_dataset(temporary_directory / "two-frames", 1, frame_count=2)
    for name in names:
        source = data / PAIRS[name]
        choice = ("--tracker", name)
        output_directory = temporary_directory / "out"
        start_up = time_warm_command(output_directory, "eval", temporary_directory / "two-frames", *choice)
        box = ",".join(map(str, video.boxes[0]))
        tracked = time_warm_command(
            output_directory, "track", temporary_directory / "clip.mp4", f"--box={box}", *choice
        )
        dataset = load_dataset(source)
        tracker = load_tracker(name)
        decoding = measure_minimum(partial(measure_seconds, partial(check_dataset, dataset)))
        jobs = [Job(tracker, item, item.boxes[0]) for item in load_into_memory(dataset)]
        time_jobs([replace(job, sequence=replace(job.sequence, boxes=job.sequence.boxes[:2])) for job in jobs])
        tracking = measure_minimum(partial(time_jobs, jobs))
        total = time_warm_command(output_directory, "eval", source, *choice)
        scoring = time_command("score", source, output_directory)[0]
        durations = start_up, tracked, decoding, tracking, total, start_up + 1.25 * (decoding + tracking), scoring
        rows.append([name, *(f"{item:.1f}" for item in durations)])
    header = [
        "Seconds",
        "Start-up",
        "track, 100 frames of 1080p",
        "Decoding alone",
        "Tracking alone",
        "eval",
        "Its budget",
        "score",
    ]
    return Table(header, rows)


def measure_startup(names: list[str], data: Path, temporary_directory: Path) -> Table:
    write_synthetic_dataset(temporary_directory / "clips", 4, frame_count=30)
    recipe = Path(__file__).with_name("train") / "dawn-lite.toml"
    training = ["train", recipe, "--data", temporary_directory / "clips", "--weights", "dawn-lite"]
    short_seconds = min(
        time_command(*training, "--set=batch=8", "--set=steps=2", "--out", temporary_directory / name)[0]
        for name in ("cold", "warm")
    )
    long_seconds = time_command(*training, "--set=batch=8", "--set=steps=22", "--out", temporary_directory / "trained")[
        0
    ]
    rows = [
        ["--help", f"{min(time_command('--help')[0] for _ in range(3)):.2f} s"],
        [
            "train, dawn-lite's recipe: start-up, and a step",
            f"{short_seconds:.0f} s, {(long_seconds - short_seconds) / 20:.2f} s",
        ],
    ]
    return Table(["Work", "Duration"], rows)


def main() -> None:
    parts = {"sizes": measure_sizes, "slots": measure_slots, "commands": measure_commands, "others": measure_startup}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds babenko/ and otb/")
    parser.add_argument("--trackers", nargs="+", choices=PAIRS, default=list(PAIRS))
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    set_up_process()
    with TemporaryDirectory() as temporary_directory:
        for part in options.parts:
            print(as_markdown(parts[part](options.trackers, options.data, Path(temporary_directory))), flush=True)


if __name__ == "__main__":
    main()
