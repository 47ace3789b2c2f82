"""Run directories, scoring of result files, and export."""

import json
import shutil
from zipfile import ZipFile

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import (
    format_rows,
    kill_command_when,
    make_translating_sequence,
    read_tree,
    write_dataset,
    write_file,
    write_images,
)
from scipy.io import savemat

from jaxtrack import Dataset, Estimate, Functions, InputError, Tracker, evaluate, load_dataset, load_tracker, sweep
from jaxtrack.datasets.layouts import got10k, trackingnet
from jaxtrack.runs.cost import count_flops, count_parameters
from jaxtrack.runs.directory import describe_training_overlap

WISARD = "--tracker", "wisard"


def write_otb_dataset(root, *names, frame_count=12):
    for name in names:
        sequence = make_translating_sequence(name, frame_count, (128, 96))
        (video, _, target) = name.partition("-")
        write_images(root / video / "img", sequence.frames.images)
        write_file(
            root / video / f"groundtruth_rect{'.' * bool(target)}{target}.txt",
            format_rows(sequence.boxes + [1, 1, 0, 0]),
        )
    return root


def test_run_manifest_is_complete_and_scoring_paths_agree(cli, synthetic_data, tmp_path):
    result = cli.json("eval", synthetic_data, *WISARD, "--set", "radius=9", "--seeds", 2, "--out", tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    assert (manifest["format"], manifest["settings"]["radius"], manifest["seeds"], manifest["protocol"]) == (
        1,
        9,
        [0, 1],
        "ope",
    )
    assert (
        {"jax", "dawn-jax"} <= set(manifest["versions"])
        and manifest["device"]["kind"]
        and manifest["data"]["fingerprint"]
    )
    assert result["frames"] == 120 and "blur-2/blur-2_002.txt" in read_tree(tmp_path / "results")
    assert np.loadtxt(tmp_path / "confidence" / "blur-2" / "blur-2_001.txt", delimiter=",", skiprows=1).shape == (30, 3)
    plain = shutil.copytree(tmp_path / "results", tmp_path / "elsewhere" / "files")
    for results in (tmp_path, tmp_path / "results", plain):
        scored = cli.json("score", synthetic_data, results)
        assert (scored["metrics"], scored["sequences"]) == (result["metrics"], result["sequences"])
    swept = sweep(load_tracker("wisard"), [{"threshold": 0.3}, {"radius": 9}], load_dataset(synthetic_data), seeds=2)
    assert swept[1].metrics == result["metrics"] != swept[0].metrics


def test_results_are_in_the_benchmarks_coordinates_with_decimals_kept(cli, tmp_path):
    data = write_otb_dataset(tmp_path / "otb", "Deer")
    write_file(data / "Deer" / "groundtruth_rect.txt", format_rows([[21.5, 17.25, 24, 20]] * 12))
    cli("eval", data, *WISARD, "--out", tmp_path / "run")
    assert (tmp_path / "run" / "results" / "Deer.txt").read_text().startswith("21.5,17.25,24,20\n23.5,18.25,24,20\n")


def test_killed_run_resumes_to_the_same_results(cli, synthetic_data, tmp_path):
    arguments = "eval", synthetic_data, *WISARD, "--seeds", 12, "--batch", 1, "--out"
    kill_command_when([*arguments, tmp_path / "killed"], lambda: len(list(tmp_path.glob("killed/results/*/[!.]*"))) > 2)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("killed/results/*/[!.]*")}
    assert len(finished) < 48 and "has not finished" in cli.error("export", tmp_path / "killed", "--format", "pysot")
    resumed, complete = (cli.json(*arguments, tmp_path / name) for name in ("killed", "whole"))
    assert resumed["sequences"] == complete["sequences"]
    assert read_tree(tmp_path / "whole" / "results").items() <= read_tree(tmp_path / "killed" / "results").items()
    assert all(path.stat().st_mtime_ns == time for path, time in finished.items())


def test_different_work_never_reuses_or_overwrites_a_run(cli, tmp_path):
    data = write_dataset(tmp_path / "data", make_translating_sequence())
    run = tmp_path / "run"
    write_file(run / "notes.txt", "mine")
    cli("eval", data, *WISARD, "--out", run)
    before = read_tree(run)
    for change, named in [
        ("--set=radius=5", "settings.radius is 12, but 5 was requested"),
        ("--seeds=2", "seeds"),
        ("--protocol=sre", "protocol"),
    ]:
        assert named in cli.error("eval", data, *WISARD, change, "--out", run)
    assert "tracker is 'wisard'" in cli.error("eval", data, "--tracker=template", "--out", run)
    write_images(data / "slide", [np.zeros((72, 96, 3), np.uint8)], first=4)
    assert "data.fingerprint" in cli.error("eval", data, *WISARD, "--out", run)
    assert read_tree(run) == before and before["notes.txt"] == b"mine"
    write_file(tmp_path / "other" / "results" / "slide.txt", "theirs")
    assert "already exists" in cli.error("eval", data, *WISARD, "--out", tmp_path / "other")
    write_file(run / "run.json", json.dumps({"format": 2}))
    assert "format 2" in cli.error("eval", data, *WISARD, "--out", run)


@pytest.mark.parametrize(
    ("row", "text", "cause"),
    [
        (0, "5,nan,9,9", ", row 1: is no box"),
        (0, "500,5,9,9", ", row 1: the first box 500,5,9,9 lies outside"),
        (3, "5,5,-9,9", ", row 4: is no box"),
        (3, "", ": has 11 labels, but there are 12"),
    ],
)
def test_invalid_label_error_names_file_and_row(cli, tmp_path, row, text, cause):
    labels = write_dataset(tmp_path / "data", make_translating_sequence()) / "slide" / "groundtruth.txt"
    lines = labels.read_text().splitlines()
    write_file(labels, "\n".join([*lines[:row], text, *lines[row + 1 :]]))
    assert f"{labels}{cause}" in cli.error("eval", tmp_path / "data", *WISARD, "--out", tmp_path / "run")


@pytest.mark.parametrize("name", ["../up", "/root", "..", ""])
def test_sequence_name_cannot_escape_the_run_directory(name):
    with pytest.raises(InputError, match="cannot be a sequence's name"):
        make_translating_sequence(name)


def test_corrupt_sequence_does_not_discard_other_results(cli, tmp_path):
    data = write_dataset(tmp_path / "data", make_translating_sequence("bad", 14), make_translating_sequence("good"))
    write_file(data / "bad" / "0005.png", "")
    assert "0005.png" in cli.error("eval", data, *WISARD, "--out", tmp_path / "run")
    assert list(read_tree(tmp_path / "run" / "results")) == ["good.txt"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--batch=5000", "[1, 4096]"),
        ("--seeds=0", "[1, 1000], got 0"),
        ("--sequences=blur2", "did you mean 'blur-2'"),
        ("--protocol=op", "'ope'"),
        ("--eao-range=9,3", "--eao-range 9,3"),
    ],
)
def test_bad_options_write_nothing(cli, synthetic_data, tmp_path, option, cause):
    assert cause in cli.error("eval", synthetic_data, *WISARD, option, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("protocol", "runs"), [("tre", 20), ("sre", 12), ("vot-anchors", 2), ("vot-reset", 1), ("vot-unsupervised", 1)]
)
def test_every_protocol_runs_and_its_files_score_the_same(cli, tmp_path, protocol, runs):
    data = write_dataset(tmp_path / "data", make_translating_sequence(frame_count=25, size=(128, 96)))
    if protocol.startswith("vot"):
        write_file(data / "slide" / "anchor.value", "1\n" + "0\n" * 19 + "-1\n")
    result = cli.json("eval", data, *WISARD, "--protocol", protocol, "--out", tmp_path / "run")
    files = shutil.copytree(tmp_path / "run" / "results", tmp_path / "files")
    assert len(read_tree(files)) == runs
    assert cli.json("score", data, files, "--protocol", protocol)["metrics"] == result["metrics"]
    expected = {
        "tre": ("mean_iou", 1),
        "vot-anchors": ("accuracy", 44 / 46),
        "vot-reset": ("accuracy", 1),
        "vot-unsupervised": ("ao", 24 / 25),
    }
    metric, value = expected.get(protocol, ("precision_20px", 1))
    assert result["metrics"][metric] == pytest.approx(value)
    assert "cannot score" in cli.error(
        "score", data, tmp_path / "run", "--protocol", "sre" if protocol == "tre" else "tre"
    )


def test_other_toolkits_names_and_formats_are_read(cli, tmp_path):
    data = write_otb_dataset(tmp_path / "otb", "Jogging-1", "Jogging-2", "Human4-2", "Deer")
    results = tmp_path / "results"
    ground_truth = load_dataset(data).sequences[0].boxes + [1, 1, 0, 0]
    for name in ("Jogging.1.txt", "jogging_2.txt", "Human4.txt"):
        write_file(results / name, format_rows(ground_truth, "\t"))
    write_file(results / "Human4_time.txt", "0.1\n" * 12)
    assert "no results for Deer" in cli.error("score", data, results)
    savemat(results / "deer_ECO.mat", {"results": np.array([{"res": ground_truth, "type": "rect", "len": 12}], object)})
    assert cli.json("score", data, results)["metrics"]["mean_iou"] == 1
    write_file(results / "Human4.txt", format_rows(ground_truth[:-1]))
    assert "has 11 rows, but Human4-2 needs 12" in cli.error("score", data, results)


def test_export_layouts(cli, tmp_path):
    data = write_otb_dataset(tmp_path / "otb", "Jogging-1", "Human4-2")
    run = tmp_path / "run"
    expected = cli.json("eval", data, *WISARD, "--out", run)["metrics"]
    layouts = {
        "got10k": (
            "OTB2015/wisard",
            {"Jogging.1.txt", "Human4.txt", "times/Jogging.1_time.txt", "times/Human4_time.txt"},
        ),
        "pysot": ("wisard", {"Jogging-1.txt", "Human4-2.txt"}),
        "pytracking": ("wisard/default", {"Jogging_1.txt", "Human4_2.txt", "Jogging_1_time.txt", "Human4_2_time.txt"}),
    }
    for format, (directory, names) in layouts.items():
        cli("export", run, "--format", format)
        assert set(read_tree(run / "exports" / format / directory)) == names
        assert cli.json("score", data, run / "exports" / format / directory)["metrics"] == expected
    assert "reads only vot-" in cli.error("export", run, "--format", "vot")
    assert "layout" in cli.error("export", run, "--format", "got10k-submission")
    moved = data.rename(tmp_path / "moved")
    assert "--data" in cli.error("export", run, "--format", "pysot")
    cli("export", run, "--format", "pysot", "--data", moved)


def test_vot_export(cli, synthetic_data, tmp_path):
    cli("eval", synthetic_data, *WISARD, "--protocol", "vot-reset", "--sequences", "blur-2", "--out", tmp_path)
    cli("export", tmp_path, "--format", "vot")
    files = read_tree(tmp_path / "exports" / "vot" / "wisard" / "baseline" / "blur-2")
    assert set(files) == {"blur-2_001.txt", "blur-2_001_time.value"} and files["blur-2_001.txt"].startswith(b"1\n")


def test_submissions_for_sets_whose_labels_are_withheld(cli, tmp_path, monkeypatch):
    images = make_translating_sequence().frames.images
    write_images(tmp_path / "got" / "GOT-10k_Test_000001", images, "{:08d}.jpg")
    write_file(tmp_path / "got" / "GOT-10k_Test_000001" / "groundtruth.txt", "20,16,24,20")
    result = cli.json("eval", tmp_path / "got", *WISARD, "--seeds", 3, "--out", tmp_path / "a")
    assert result["metrics"] == {} and "not scored" in result["notes"][0]
    assert "1 of 180" in cli.error("export", tmp_path / "a", "--format", "got10k-submission")
    monkeypatch.setitem(got10k._SPLIT_SIZES, "test", 1)
    monkeypatch.setitem(trackingnet._SPLIT_SIZES, "test", 1)
    with ZipFile(cli.json("export", tmp_path / "a", "--format", "got10k-submission")["export"]) as archive:
        stem = "GOT-10k_Test_000001/GOT-10k_Test_000001"
        assert archive.namelist() == [f"{stem}_{part}.txt" for part in ("001", "002", "003", "time")]
        times = np.loadtxt(archive.open(f"{stem}_time.txt"), delimiter=",")
        assert times.shape == (12, 3) and (times > 0).all()

    write_images(tmp_path / "net" / "TEST" / "frames" / "-x_0", images, "{}.jpg", 0)
    write_file(tmp_path / "net" / "TEST" / "anno" / "-x_0.txt", "20,16,24,20")
    cli("eval", tmp_path / "net", *WISARD, "--out", tmp_path / "b")
    with ZipFile(cli.json("export", tmp_path / "b", "--format", "trackingnet-submission")["export"]) as archive:
        assert np.loadtxt(archive.open("-x_0.txt"), delimiter=",").shape == (12, 4)


def test_overlap_with_training_data_is_reported(tmp_path):
    dataset = load_dataset(write_dataset(tmp_path / "data", make_translating_sequence("davis_bear", 3, (320, 240))))
    assert "trained on 1 of these sequences (davis_bear)" in evaluate(load_tracker("dawn-lite"), dataset).all_notes[0]


def test_bench_counts_real_frames(cli, tmp_path):
    result = cli.json(
        "bench", write_dataset(tmp_path, make_translating_sequence("a", 3), make_translating_sequence("b", 20)), *WISARD
    )
    assert result["frames"] == 23 and min(result["fps_batched"], result["fps_single"], result["warm_up_seconds"]) > 0
    assert 0 < result["latency_median_ms"] <= result["latency_p99_ms"] and result["peak_memory_bytes"] > 1e7


def test_parameters_and_flops_are_counted():
    def step(weights, settings, box, frame):
        rows = jax.lax.map(lambda row: row @ weights, jnp.ones((5, 8)))
        return box, Estimate(box, rows[0, 0], False)

    functions = Functions(lambda weights, settings, frame, box, key: box, step)
    tracker = Tracker("product", lambda *_: functions, None, np.ones((8, 3), np.float32))
    assert (count_parameters(tracker), count_flops(tracker, make_translating_sequence())) == (24, 5 * 2 * 8 * 3)


def test_eval_draws_overlays(cli, synthetic_data, tmp_path):
    cli("eval", synthetic_data, "--tracker", "dawn-lite", "--sequences", "blur-2", "--diagnostics", "--out", tmp_path)
    assert list(read_tree(tmp_path / "overlays")) == ["blur-2.mp4"]


@pytest.mark.parametrize(
    ("layout", "name", "flagged"), [("davis", "bear-1", True), ("uav123", "boat1", True), ("otb", "boat1", False)]
)
def test_training_overlap_is_detected_under_native_sequence_names(layout, name, flagged):
    dataset = Dataset("", layout, (make_translating_sequence(name),))
    assert bool(describe_training_overlap({"trained_on": {"clips": ["davis_bear", "uav_boat1"]}}, dataset)) == flagged


def test_sequence_names_that_end_like_repetitions(cli, tmp_path):
    data = write_dataset(tmp_path / "data", *map(make_translating_sequence, ["clip_001", "clip_002"]))
    expected = cli.json("eval", data, *WISARD, "--out", tmp_path / "run")
    actual = cli.json("score", data, shutil.copytree(tmp_path / "run" / "results", tmp_path / "copy"))
    assert (actual["metrics"], actual["repetitions"]) == (expected["metrics"], 1)


def test_uav123_exports(cli, tmp_path):
    sequence = make_translating_sequence()
    sequence.boxes[3:6] = np.nan
    data = tmp_path / "data"
    write_images(data / "data_seq" / "UAV123" / "bike1", sequence.frames.images)
    write_file(data / "anno" / "UAV123" / "bike1.txt", format_rows(sequence.boxes))
    expected = cli.json("eval", data, *WISARD, "--out", tmp_path / "run")["metrics"]
    for format in ("got10k", "pytracking"):
        cli("export", tmp_path / "run", "--format", format, "--out", tmp_path / format)
    assert len((tmp_path / "got10k" / "UAV123" / "wisard" / "bike1.txt").read_text().splitlines()) == 12
    results = tmp_path / "pytracking" / "wisard" / "default"
    assert set(read_tree(results)) == {"uav_bike1.txt", "uav_bike1_time.txt"}
    assert cli.json("score", data, results)["metrics"] == expected


def test_first_run_of_a_tre_mat_file_is_ope(cli, tmp_path):
    data = write_otb_dataset(tmp_path / "otb", "Deer")
    boxes = load_dataset(data).sequences[0].boxes + [1, 1, 0, 0]
    runs = [{"res": boxes[index // 2 :] + index, "type": "rect"} for index in range(20)]
    savemat(tmp_path / "Deer_ECO.mat", {"results": np.array(runs, object)})
    assert cli.json("score", data, tmp_path)["metrics"]["mean_iou"] == 1


def test_damaged_or_outdated_run_is_named(cli, tmp_path):
    data = write_dataset(tmp_path / "data", make_translating_sequence())
    run = tmp_path / "run"
    cli("eval", data, *WISARD, "--out", run)
    write_file(run / "confidence" / "slide.txt", "")
    assert "slide.txt: has 0 rows, expected 12" in cli.error("export", run, "--format=got10k")
    write_file(data / "slide" / "groundtruth.txt", "5,5,16,16\n" * 12)
    assert "another first box" in cli.error("score", data, run)
    manifest = json.loads((run / "run.json").read_text())
    del manifest["seeds"]
    write_file(run / "run.json", json.dumps(manifest))
    assert "seeds is missing" in cli.error("score", data, run)
