"""Trackers that are not written in JAX, in worker processes."""

import csv
import json
import sys

import cv2
import numpy as np
import pytest
from helpers import make_translating_sequence, write_dataset, write_file

import jaxtrack
from jaxtrack import Dataset, InputError, Options, evaluate, load_tracker
from jaxtrack.engine import Job, run_jobs
from jaxtrack.protocols.vot import RESET_RULE

SOURCE = """
import os

class Drift:
    stochastic = False

    def __init__(self, dx=2, dy: float = 1.0, fault=""):
        self.step, self.fault = [dx, dy, 0, 0], fault

    def init(self, image, box):
        print("noise on standard output")
        assert image.dtype == "uint8" and image.shape[2] == 3
        self.box = box

    def update(self, image):
        if self.fault and image.shape[1] == 100:
            os._exit(139) if self.fault == "exit" else 1 / 0
        self.box = self.box + self.step
        return self.box, 0.75
"""


@pytest.fixture
def data(tmp_path):
    sequences = make_translating_sequence("a"), make_translating_sequence("b", size=(100, 72))
    return write_dataset(tmp_path / "data", *sequences, make_translating_sequence("c", 8))


@pytest.fixture
def drift(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield f"{write_file(tmp_path / 'drift_tracker.py', SOURCE)}:Drift"
    sys.modules.pop("drift_tracker", None)


def test_one_eval_runs_every_kind_of_tracker(cli, data, drift, tmp_path):
    names = "wisard", "opencv:csrt", drift, f"{drift},dx=0,name=slow", "template_tracker:load"
    command = "eval", data, *(f"--tracker={name}" for name in names), "--set=dy=1", "--out", tmp_path / "runs"
    results = cli.json(*command)["trackers"]
    overlaps = {name: result["metrics"]["mean_iou"] for name, result in results.items()}
    assert list(overlaps) == ["wisard", "opencv:csrt", "Drift", "slow", "template"]
    assert overlaps["Drift"] == 1 and overlaps["opencv:csrt"] > 0.8 > 0.6 > overlaps["slow"]
    manifest = json.loads((tmp_path / "runs" / "slow" / "run.json").read_text())
    assert (manifest["loader"], manifest["settings"]) == (drift, {"dx": 0, "dy": 1, "fault": ""})
    assert (tmp_path / "runs" / "Drift" / "confidence" / "a.txt").read_text().splitlines()[2].startswith("0.7500,0,")
    assert cli.json(*command)["engine"]["frames_decoded"] == 0
    write_file(tmp_path / "drift_tracker.py", SOURCE + "# edited\n")
    assert "code_sha256" in cli.error(*command)


@pytest.mark.parametrize(("fault", "cause"), [("exit", "its process died"), ("raise", "frame 1: ZeroDivisionError")])
def test_crash_fails_only_its_own_job(cli, data, drift, tmp_path, fault, cause):
    write_file(tmp_path / "drift_tracker.py", SOURCE.replace("print(", "len("))
    message = cli.error(
        "eval", data, "--tracker", drift, f"--set=fault={fault}", "--workers=1", "--out", tmp_path / "run"
    )
    assert f"Drift failed on b: {cause}" in message
    assert sorted(path.name for path in (tmp_path / "run" / "results").iterdir()) == ["a.txt", "c.txt"]


def test_search_survives_crashing_trials_and_its_best_loads(cli, data, drift, tmp_path):
    space = write_file(tmp_path / "space.toml", 'dx = [0, 2]\nfault = ["", "raise"]')
    options = "--space", space, "--sampler=grid", "--no-drop-early", "--out", tmp_path / "search"
    assert cli.json("search", data, "--tracker", drift, *options)["settings"] == {"dx": 2, "fault": ""}
    trials = csv.DictReader((tmp_path / "search" / "trials.csv").read_text().splitlines())
    assert sorted(trial["state"] for trial in trials) == ["complete", "complete", "crashed", "crashed"]
    result = cli.json(
        "eval", data, "--config", tmp_path / "search" / "best.toml", "--sequences=a,c", "--out", tmp_path / "run"
    )
    assert result["metrics"]["mean_iou"] == 1 and "tuned on 2 of these sequences (a, c)" in result["notes"][0]


def test_ablation_variant_may_be_another_tracker(cli, data, drift, tmp_path):
    variants = 'variants.drift = {tracker = "drift_tracker.py:Drift", settings.dx = 0}'
    study = write_file(tmp_path / "study.toml", f'tracker = "wisard"\ndata = ["data"]\nsettings.radius = 5\n{variants}')
    base, variant = cli.json("ablate", study, "--out", tmp_path / "ablation")["rows"]
    assert base["score"] > 0.9 and variant["verdict"] == "worse"


def test_resets_and_backward_runs_match_the_jax_engine():
    class Still:
        def init(self, image, box):
            self.box = box

        def update(self, image):
            return self.box

    def step(weights, settings, box, frame):
        return box, jaxtrack.Estimate(box, np.float32(1), np.False_)

    functions = jaxtrack.Functions(lambda weights, settings, frame, box, key: box, step)
    trackers = load_tracker(Still), jaxtrack.Tracker("still", lambda *_: functions, load_tracker("template").settings)
    sequence = make_translating_sequence(frame_count=30, size=(240, 72), step=(6, 0))
    sequence.boxes[[9, 10, 15]] = np.nan
    jobs = [
        Job(tracker, sequence, sequence.boxes[start], start, start > 0, reset_rule=RESET_RULE)
        for start in (0, 29)
        for tracker in trackers
    ]
    tracks = dict(run_jobs(jobs))
    assert tracks[jobs[0]].status[:12].tolist() == [1, 3, 3, 3, 2, 0, 0, 0, 0, 0, 0, 1]
    for actual, expected in (jobs[:2], jobs[2:]):
        np.testing.assert_equal(tracks[actual].status, tracks[expected].status)
        np.testing.assert_equal(tracks[actual].boxes, tracks[expected].boxes)


def test_got10k_subclass_gets_pil_images_and_any_keyword():
    class Subclass(type("Tracker", (), {"__module__": "got10k.trackers"})):
        def __init__(self, net_path=None, **options):
            self.options = options

        def init(self, image, box):
            self.box = box

        def update(self, image):
            assert (image.mode, image.size) == ("RGB", (96, 72))
            self.box += self.options["step"]
            return self.box

    dataset = Dataset("slides", "own", (make_translating_sequence(),))
    tracker = load_tracker(Subclass, step="[2, 1, 0, 0]")
    assert evaluate(tracker, dataset, options=Options(workers=1)).metrics["mean_iou"] == 1
    with pytest.raises(InputError, match="Subclass failed on slide: frame 1: KeyError"):
        evaluate(Subclass, dataset)


@pytest.mark.parametrize("name", ["csrt", "kcf", "mil", "mosse"])
def test_opencv_trackers_follow_a_target(name):
    sequence = make_translating_sequence(size=(160, 120), box=(50, 40, 40, 40), frame_count=8)
    (track,) = jaxtrack.track(load_tracker(f"opencv:{name}"), sequence.frames, sequence.boxes[:1])
    assert np.abs(track.boxes[-1] - sequence.boxes[-1]).max() <= 6


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("nano", {"backbone": "nanotrack_v2/backbone.onnx", "neckhead": "nanotrack_v2/head.onnx"}),
        ("nano", {"backbone": "nanotrack_v3/backbone.onnx", "neckhead": "nanotrack_v3/head.onnx"}),
        ("vit", {"net": "vittrack/vitTracker.onnx"}),
    ],
)
def test_opencv_networks_follow_a_target(shared, model, settings):
    tracker = load_tracker(
        f"opencv:{model}", **{key: str(shared.parent / "peers" / path) for key, path in settings.items()}
    )
    sequence = make_translating_sequence(size=(200, 160), box=(60, 50, 50, 44), frame_count=8, step=(4, 2))
    (track,) = jaxtrack.track(tracker, sequence.frames, sequence.boxes[:1])
    assert np.abs(track.boxes[-1] - sequence.boxes[-1]).max() <= 6 and 0.5 < track.confidence[-1] <= 1


@pytest.mark.parametrize(
    ("tracker", "cause"),
    [
        ("opencv:nano", "needs the setting backbone"),
        ("opencv:kcf", "has no TrackerKCF"),
        ("opencv:csrd", "did you mean 'opencv:csrt'"),
        ("missing.py:Name", "missing.py: no such file"),
        ("json:JSONDecoder", "needs the methods init"),
        ("no_such_module:Name", "ModuleNotFoundError"),
    ],
)
def test_unusable_tracker_is_named(cli, data, tmp_path, monkeypatch, tracker, cause):
    monkeypatch.delattr(cv2, "TrackerKCF")
    assert cause in cli.error("eval", data, "--tracker", tracker, "--out", tmp_path / "run")
