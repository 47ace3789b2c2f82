import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import make_translating_sequence

from jaxtrack import InputError, Options, Sequence, Stream, load_dataset, load_tracker, run_key
from jaxtrack.datasets.regions import box_to_polygon, compute_pixel_overlap
from jaxtrack.datasets.status import Status
from jaxtrack.datasets.synthetic import generate_sequence
from jaxtrack.engine import Job, run_jobs
from jaxtrack.frame import Frame, as_frame, crop, grey_window, write_pixels
from jaxtrack.media.images import InMemoryFrames
from jaxtrack.protocols import PROTOCOLS

WISARD = load_tracker("wisard")


class CountingFrames(InMemoryFrames):
    def __init__(self, images, corrupt_index=None):
        super().__init__(images)
        self.reads = Counter()
        self.corrupt_index = corrupt_index

    def read(self, index):
        self.reads[index] += 1
        if index == self.corrupt_index:
            raise InputError("unreadable")
        return super().read(index)


@pytest.fixture(scope="module")
def jobs():
    sequences = [
        generate_sequence(1, frame_count=40),
        generate_sequence(2, frame_count=9),
        make_translating_sequence(),
        make_translating_sequence("one", 1, (50, 60)),
    ]
    jobs = [Job(WISARD, item, item.boxes[0], seed=seed) for item in sequences for seed in (0, 1)]
    first = sequences[0]
    return [
        *jobs,
        Job(WISARD, first, first.boxes[25], 25, backwards=True),
        Job(WISARD.with_settings(radius=9, threshold=0.4), first, first.boxes[7], 7),
    ]


@pytest.fixture(scope="module")
def stream_boxes(jobs):
    def run(job):
        stream = Stream(job.tracker)
        images = job.sequence.frames
        stream.init(images.read(job.start), job.box, run_key(job.seed, job.sequence.name))
        return np.float32([job.box, *(stream.update(images.read(index)).box for index in job.frame_range[1:])])

    return {job: run(job) for job in jobs}


@pytest.mark.parametrize(
    "options", [Options(), Options(1, 32), Options(3, 7), Options(2, 1), Options(4, 7, executor="vectorized")]
)
@pytest.mark.parametrize("order", [1, -1])
def test_wisard_is_independent_of_batch_order_and_chunk(jobs, stream_boxes, options, order):
    tracks = dict(run_jobs(jobs[::order], options))
    for job in jobs:
        np.testing.assert_array_equal(tracks[job].boxes, stream_boxes[job])
    assert (stream_boxes[jobs[0]] != stream_boxes[jobs[1]]).any()  # the seed does matter


def test_slots_sharded_over_devices_give_the_same_boxes():
    script = """
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 3)
from jaxtrack import Options, load_tracker
from jaxtrack.datasets.synthetic import generate_sequence
from jaxtrack.engine import Job, run_jobs
tracker = load_tracker("wisard")
sequences = [generate_sequence(index, frame_count=6 + index) for index in range(4)]
jobs = [Job(tracker, sequence, sequence.boxes[0]) for sequence in sequences]
sharded, expected = (dict(run_jobs(jobs, Options(executor=name))) for name in ("vectorized", "per-core"))
assert all(np.array_equal(sharded[job].boxes, expected[job].boxes) for job in jobs)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("options", [Options(), Options(batch=2)])
def test_targets_seeds_and_starts_share_one_decode(options):
    frames = CountingFrames(make_translating_sequence(frame_count=20).frames.images)
    targets = [Sequence(name, np.zeros((20, 4)), frames) for name in "ab"]
    jobs = [
        Job(WISARD, item, np.array([20.0, 16, 24, 20]), start, seed=seed)
        for item in targets
        for start in (0, 5)
        for seed in range(3)
    ]
    assert len(list(run_jobs(jobs, options))) == 12
    assert frames.reads == dict.fromkeys(range(20), 1)


def test_frame_sizes_lengths_and_traced_settings_share_one_compilation():
    tracker = load_tracker("template")
    sequences = [make_translating_sequence(str(size), size // 10, (size, size + 7)) for size in (70, 90, 130)]
    options = Options()
    list(run_jobs([Job(tracker, sequences[0], sequences[0].boxes[0])], options))
    variants = [tracker.with_settings(rate=rate) for rate in (0, 0.3, 1)]
    list(run_jobs([Job(variant, item, item.boxes[0]) for item in sequences for variant in variants], options))
    assert options.summarize_statistics()["programs"] == 1


def test_unreadable_video_does_not_affect_other_jobs():
    good = make_translating_sequence("good", 20)
    bad = make_translating_sequence("bad", 22)
    bad = replace(bad, frames=CountingFrames(bad.frames.images, corrupt_index=3))
    finished = []
    with pytest.raises(InputError, match="unreadable"):
        finished.extend(
            job.sequence.name
            for job, _ in run_jobs([Job(WISARD, item, item.boxes[0]) for item in (bad, good)], Options(1, 2))
        )
    assert finished == ["good"]


def run_reference_resets(tracker, sequence):
    """VOT's supervised run, frame by frame."""
    stream = Stream(tracker)
    restart = 0
    status = []
    boxes = []
    for index in range(len(sequence)):
        image = sequence.images.read(index)
        box = None
        if restart is None:
            box = stream.update(image).box
            has_overlap = (
                compute_pixel_overlap(box_to_polygon(np.float64([box])), sequence.regions[index, None], sequence.size)[
                    0
                ]
                > 0
            )
            code, restart = (
                (Status.TRACKED, None) if has_overlap or not sequence.present[index] else (Status.FAILED, index + 5)
            )
        elif index >= restart and sequence.present[index]:
            stream.init(image, sequence.boxes[index], run_key(0, sequence.name))
            code = Status.STARTED
            restart = None
        else:
            code = Status.SKIPPED
        status.append(int(code))
        boxes += [box] * (code == Status.TRACKED)
    return status, np.array(boxes)


@pytest.mark.parametrize("options", [Options(chunk=4), Options(2, 7, executor="vectorized")])
def test_restarts_skip_four_frames_and_wait_for_a_label(options):
    sequence = make_translating_sequence(frame_count=24, size=(160, 72))
    ground_truth = sequence.boxes.copy()
    ground_truth[[3, 12]] += [80, 0, 0, 0]
    ground_truth[[10, 17]] = np.nan
    jobs = [
        Job(WISARD, item, item.boxes[0], reset_rule=PROTOCOLS["vot-reset"].reset_rule)
        for item in (replace(sequence, boxes=ground_truth), sequence)
    ]
    tracks = dict(run_jobs(jobs, options))
    assert "".join(map(str, tracks[jobs[0]].status)) == "133200001333200000133333"
    assert "".join(map(str, tracks[jobs[1]].status)) == "1" + "3" * 23


def test_resets_in_the_scan_match_reference_loop_on_vot2017(unpack_benchmark, cli, tmp_path):
    names = "ball1", "ball2", "book"
    data = unpack_benchmark(*(f"vot2017/{name}" for name in names)) / "vot2017"
    options = "--tracker=wisard,radius=6,retina=24", "--sequences", ",".join(names)
    result = cli.json("eval", data, *options, "--out", tmp_path)
    assert result["metrics"]["failures_total"] > 5
    for sequence in load_dataset(data).select(names).sequences:
        status, boxes = run_reference_resets(WISARD.with_settings(radius=6, retina=24), sequence)
        lines = (tmp_path / "results" / sequence.name / f"{sequence.name}_001.txt").read_text().split()
        assert [3 if "," in line else int(line) for line in lines] == status
        np.testing.assert_array_equal(
            [[float(value) for value in line.split(",")] for line in lines if "," in line],
            np.round(np.float64(boxes), 4),
        )


def test_peak_memory_does_not_grow_with_length():
    script = Path(__file__).parents[2] / "experiments" / "memory.py"
    output = subprocess.run(
        [sys.executable, script, "--tracker", "template", "--frames", "200"], capture_output=True, text=True, check=True
    )
    assert float(output.stdout.split()[-1]) < 1.2


def test_crop_is_bilinear_and_pads_with_the_mean_color():
    ramp = np.broadcast_to(
        (4 * np.arange(32)[None, :, None] + np.arange(32)[:, None, None] + [0, 10, 20]).astype(np.uint8), (32, 32, 3)
    )
    frame = as_frame(ramp.copy())
    np.testing.assert_allclose(crop(frame, np.array([10.0, 20.0]), np.array(4.0), 4), ramp[18:22, 8:12])
    np.testing.assert_allclose(crop(frame, np.array([10.25, 20.0]), np.array(1.0), 1)[0, 0, 0], 4 * 9.75 + 19.5)
    np.testing.assert_allclose(crop(frame, np.array([0.0, 16.0]), np.array(4.0), 4)[0, :3, 0], [77.5, 77.5, 14])


@pytest.mark.parametrize("paged", [False, True])
def test_frame_never_reads_its_neighbors_in_the_buffer(paged):
    white = np.full((8, 10, 3), 255, np.uint8)
    pixels = np.concatenate([as_frame(white, paged).pixels] * 3)
    offset = len(pixels) // 3
    write_pixels(np.zeros((4, 6, 3), np.uint8), pixels, offset)
    frame = jax.device_put(Frame(pixels, np.int32(offset), np.int32([6, 4])))
    assert not grey_window(frame, np.array([-9, -9]), (30, 30)).any()
    assert not crop(frame, np.array([3.0, 2.0]), np.array(40.0), 21).any()


@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
def test_paged_and_packed_frames_give_the_same_pixels(channels):
    image = np.random.default_rng(0).integers(0, 256, (23, 31, *channels), np.uint8)
    packed = as_frame(image)
    paged = as_frame(image, paged=True)
    for read in (
        lambda f: crop(f, np.array([9.3, 17.1]), np.array(25.0), 19),
        lambda f: grey_window(f, np.array([-2, 3]), (30, 40)),
    ):
        np.testing.assert_allclose(read(paged), read(packed), atol=1e-3)


def test_stream_rejects_invalid_calls():
    stream = Stream(WISARD)
    with pytest.raises(InputError, match="init before"):
        stream.update(np.zeros((9, 9), np.uint8))
    with pytest.raises(InputError, match="uint8"):
        stream.init(np.zeros((72, 96)), (1, 1, 5, 5))
