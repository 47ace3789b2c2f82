"""The executors, the scheduler and the frame caches, with a tracker whose output identifies the frame that it read."""

import csv
import json
import subprocess
import sys
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import make_translating_sequence, write_dataset, write_file, write_video
from hypothesis import given
from hypothesis import strategies as st

from jaxtrack import Dataset, Estimate, Functions, InputError, Options, Sequence, Stream, Tracker, load_tracker, setting
from jaxtrack.datasets.synthetic import generate_sequence
from jaxtrack.engine import Engine, Job, run_jobs, sizing
from jaxtrack.engine.frame_cache import PIPELINE_DEPTH, RING_WINDOWS, FrameIndex
from jaxtrack.frame import read_packed_pixels
from jaxtrack.media.images import InMemoryFrames
from jaxtrack.media.video import VideoFile
from jaxtrack.protocols import PROTOCOLS
from jaxtrack.runtime.policy import select_policy, use_policy
from jaxtrack.studies.search import SearchConfig, search

EXECUTORS = ["per-core", "vectorized"]
BOX = np.array([4.0, 4, 10, 10])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ProbeSettings:
    shift: float = setting(0.0, "added to the box's x", 0, 10, search=(0, 10))


def step_probe(weights, settings, box, frame):
    last_pixel = read_packed_pixels(frame, frame.size[:1] - 1, frame.size[1:] - 1)[0, 0]
    return box, Estimate(box.at[0].add(settings.shift), last_pixel.astype(jnp.float32), jnp.array(False))


def init_probe(weights, settings, frame, box, key):
    return box


PROBE = Tracker("probe", lambda *_: Functions(init_probe, step_probe), ProbeSettings(), stochastic=False)


class NumberedFrames(InMemoryFrames):
    """Red is the frame's index, and green the video's."""

    def __init__(self, video_index, frame_count, size):
        images = [np.full((size[1], size[0], 3), (index, video_index, 0), np.uint8) for index in range(frame_count)]
        super().__init__(images)
        self.read_counts = Counter()

    def read(self, index):
        self.read_counts[index] += 1
        return super().read(index)


def make_sequences(frame_counts, size=(32, 24)):
    return [
        Sequence(str(index), np.tile(BOX, (count, 1)), NumberedFrames(index, count, (size[0] + index % 2, size[1])))
        for index, count in enumerate(frame_counts)
    ]


def assert_frames_match(jobs, tracks):
    assert set(tracks) == set(jobs)
    for job, track in tracks.items():
        np.testing.assert_array_equal(
            track.confidence[1:], np.array(job.frame_range[1:]) + 256 * int(job.sequence.name)
        )


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize("cache_fraction", [0.25, 1e-9])
def test_every_step_reads_its_own_frame_while_the_cache_wraps(executor, cache_fraction, monkeypatch):
    monkeypatch.setattr(sizing, "_HOST_CACHE_FRACTION", cache_fraction)
    sequences = make_sequences([200, 90, 7, 1, 130])
    starts = [(0, False), (60, False), (85, True)]
    jobs = [Job(PROBE, item, BOX, *start) for item in sequences for start in starts if start[0] < len(item)]
    options = Options(batch=3, chunk=4, executor=executor)
    assert_frames_match(jobs, dict(run_jobs(jobs, options)))
    assert (options.statistics.frames_decoded == 428) == (cache_fraction == 0.25)


@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=3), max_size=60))
def test_ring_never_overwrites_a_frame_of_a_chunk_in_flight(chunks):
    index = FrameIndex(capacity=RING_WINDOWS * 9 + 20, window=9)
    ring = [None] * index.capacity
    in_flight = []
    for frames in chunks:
        index.begin_chunk()
        in_flight = [*in_flight[1 - PIPELINE_DEPTH :], []]
        for video, frame_index in frames:
            (position,), (is_new,) = index.allocate(video, np.array([frame_index]), frame_pages=video + 1)
            for page in range(position, position + video + 1):
                ring[page] = (video, frame_index) if is_new else ring[page]
                in_flight[-1].append((page, (video, frame_index)))
        assert all(ring[page] == content for chunk in in_flight for page, content in chunk)


def test_vectorized_executor_uploads_three_bytes_a_pixel_once_for_all_seeds():
    sequences = make_sequences([40, 9], size=(32, 16))
    options = Options(executor="vectorized")
    list(run_jobs([Job(PROBE, item, BOX, seed=seed) for item in sequences for seed in range(5)], options))
    assert options.statistics.bytes_uploaded == 3 * 16 * (40 * 32 + 9 * 33)


def test_each_device_receives_only_the_frames_of_its_own_slots():
    script = """
import jax
jax.config.update("jax_num_cpu_devices", 4)
from engine.test_executors import *
jobs = [Job(PROBE, item, BOX, seed=seed) for item in make_sequences([20] * 8, (32, 16)) for seed in range(2)]
options = Options(batch=8, chunk=8, executor="vectorized")
assert_frames_match(jobs, dict(run_jobs(jobs, options)))
assert options.statistics.bytes_uploaded == 3 * 16 * 20 * 4 * (32 + 33), options.statistics
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[1])


@pytest.mark.parametrize("executor", EXECUTORS)
def test_canceled_job_frees_its_slot_for_the_next_chunk(executor):
    first, second = jobs = [Job(PROBE, item, BOX) for item in make_sequences([200, 10])]
    options = Options(batch=1, chunk=4, executor=executor)
    with Engine(jobs, options) as engine:
        engine.submit([first])
        engine.advance()
        engine.cancel([first])
        assert_frames_match([second], dict(engine.run([second])))
    assert options.statistics.active_slot_steps == 4 + 10


def test_video_file_is_decoded_in_one_pass(tmp_path, monkeypatch):
    video = VideoFile(
        write_video(tmp_path / "clip.mp4", make_translating_sequence(frame_count=30, step=(1, 0)).frames.images)
    )
    sequence = Sequence("clip", np.tile(BOX, (len(video), 1)), video)
    assert video.size == (96, 72)
    decoders = []
    decode = video._decode_from
    monkeypatch.setattr(video, "_decode_from", lambda start: decoders.append(1) or decode(start))
    list(run_jobs([Job(PROBE, sequence, BOX)], Options(chunk=2)))
    assert len(decoders) == 1


def test_search_keeps_one_shape_and_full_slots_and_is_reproducible(tmp_path):
    def run_search(name):
        sequences = make_sequences([16, 16, 24, 32, 32, 40, 48, 48, 64, 64, 96, 128])
        options = Options(batch=32, chunk=8, executor="vectorized")
        search(PROBE, Dataset("numbered", "own", tuple(sequences)), tmp_path / name, SearchConfig(trials=64), options)
        assert {count for item in sequences for count in item.frames.read_counts.values()} == {1}
        return options.summarize_statistics(), list(csv.DictReader((tmp_path / name / "trials.csv").open()))

    engine, trials = run_search("first")
    assert engine["programs"] == 1 and engine["mean_active_slots"] > 32 / 2 and engine["frames_decoded"] == 608
    assert len(trials) == 64 and {trial["state"] for trial in trials} == {"complete", "dropped"}
    assert run_search("second") == (engine, trials)


@pytest.mark.parametrize("executor", EXECUTORS)
def test_eval_of_several_trackers_decodes_once_and_equals_separate_runs(cli, synthetic_data, tmp_path, executor):
    common = "eval", synthetic_data, "--executor", executor, "--seeds=2"
    both = cli.json(*common, "--tracker=wisard", "--tracker=template", "--out", tmp_path / "both")
    assert both["engine"]["frames_decoded"] == 4 * 30 and both["engine"]["executor"] == executor
    for name in ("wisard", "template"):
        alone = cli.json(*common, "--tracker", name, "--out", tmp_path / name)
        assert alone["sequences"] == both["trackers"][name]["sequences"]
        manifest = json.loads((tmp_path / "both" / name / "run.json").read_text())
        assert manifest["execution"] == asdict(select_policy(executor))


@pytest.mark.parametrize(
    ("option", "cause"), [("--tracker=wisard", "more than once"), ("--weights=w", "applies to one tracker")]
)
def test_ambiguous_eval_of_several_trackers_is_rejected(cli, synthetic_data, tmp_path, option, cause):
    assert cause in cli.error(
        "eval", synthetic_data, "--tracker=wisard", "--tracker=template", option, "--out", tmp_path
    )
    assert not list(tmp_path.iterdir())


def test_run_resumed_under_another_policy_records_both(cli, tmp_path):
    data = write_dataset(tmp_path / "data", make_translating_sequence("a"), make_translating_sequence("b"))
    arguments = "eval", data, "--tracker=template", "--out", tmp_path / "run"
    cli(*arguments, "--executor=per-core")
    (tmp_path / "run" / "results" / "b.txt").unlink()
    assert cli.json(*arguments, "--executor=vectorized")["engine"]["frames_decoded"] == 12
    manifest = json.loads((tmp_path / "run" / "run.json").read_text())
    assert [item["executor"] for item in (manifest["execution"], *manifest["resumed_with"])] == EXECUTORS


@pytest.mark.parametrize("executor", EXECUTORS)
def test_ablation_runs_all_variants_as_one_batch(cli, synthetic_data, tmp_path, executor):
    variants = "\n".join(f"v{index}.settings.rate = 0.{index}" for index in range(1, 7))
    study = write_file(
        tmp_path / "study.toml", f'tracker = "template"\ndata = ["{synthetic_data}"]\n[variants]\n{variants}'
    )
    engine = cli.json("ablate", study, "--executor", executor, "--out", tmp_path / "out")["engine"]
    assert (engine["frames_decoded"], engine["programs"]) == (4 * 30, 1) and engine["mean_active_slots"] >= 14


def test_unknown_executor_is_rejected():
    with pytest.raises(InputError, match="did you mean 'vectorized'"):
        list(run_jobs([Job(PROBE, make_sequences([2])[0], BOX)], Options(executor="vectorised")))


@pytest.mark.parametrize("name", ["wisard", "wisard-auto", "dawn-lite"])
def test_accelerator_policy_tracks_as_the_default_does(name):
    """On a CPU this runs the accelerator's code: paged pixels, no loops, and native bfloat16 convolutions."""
    sequence = generate_sequence(3, frame_count=5)

    def track(policy):
        with use_policy(policy):
            stream = Stream(load_tracker(name))
        stream.init(sequence.frames.read(0), sequence.boxes[0])
        return [stream.update(image).box for image in sequence.frames.images[1:]]

    expected = track(select_policy())
    actual = track(select_policy(backend="gpu"))
    np.testing.assert_allclose(actual, expected, atol=1.0 if name == "dawn-lite" else 0)


def test_deferred_init_restarts_as_a_stream_does():
    tracker = load_tracker("dawn-lite")
    sequence = make_translating_sequence(frame_count=11, size=(320, 240), box=(60, 90, 50, 44))
    ground_truth = sequence.boxes.copy()
    ground_truth[2, 0] += 150
    job = Job(
        tracker, replace(sequence, boxes=ground_truth), ground_truth[0], reset_rule=PROTOCOLS["vot-reset"].reset_rule
    )
    ((_, track),) = run_jobs([job], Options(executor="vectorized"))
    assert "".join(map(str, track.status)) == "13200001333" and not track.lost[7]
    stream = Stream(tracker)
    stream.init(sequence.frames.read(7), ground_truth[7])
    expected = [stream.update(image).box for image in sequence.frames.images[8:]]
    np.testing.assert_allclose(track.boxes[8:], expected, atol=0.2)
