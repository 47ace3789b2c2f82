"""What makes two runs the same work, and the repair of damaged files."""

import json
import os
import shutil
import subprocess

import cv2
import numpy as np
from helpers import JAXTRACK, format_rows, make_translating_sequence, read_tree, write_dataset, write_file

from dawn_jax.serialization import PRETRAINED_DIRECTORY
from jaxtrack import load_tracker
from jaxtrack.protocols import PROTOCOLS
from jaxtrack.protocols.starts import get_tre_starts
from jaxtrack.runs import evaluation

SEQUENCE = make_translating_sequence()


def write_uncompressed_frame(data, image):
    cv2.imwrite(data / "slide" / "0005.png", image, [cv2.IMWRITE_PNG_COMPRESSION, 0])


def test_frame_edited_to_the_same_length_is_other_data(cli, tmp_path):
    data = write_dataset(tmp_path / "data", SEQUENCE)
    write_uncompressed_frame(data, SEQUENCE.frames.read(4))
    cli("eval", data, "--tracker=template", "--out", tmp_path / "clean")
    cli("data", "prepare", data, "--name=edited")
    write_uncompressed_frame(data, 255 - SEQUENCE.frames.read(4))
    assert "data.content" in cli.error("eval", data, "--tracker=template", "--out", tmp_path / "clean")
    assert "stale" in cli.error("data", "check", "tfds:edited/test")
    cli("eval", data, "--tracker=template", "--out", tmp_path / "edited")
    cli("report", tmp_path / "clean", tmp_path / "edited", "--out", tmp_path / "report")
    assert len(list(tmp_path.glob("report/tables/*ranking.csv"))) == 2


def test_tracker_is_named_after_the_model_in_its_weights(tmp_path):
    for name in ("dawn", "dawn-lite"):
        weights = shutil.copy(PRETRAINED_DIRECTORY / f"{name}.safetensors", tmp_path / "model.safetensors")
        assert load_tracker("dawn-rpn", weights).name == name


def test_tre_run_of_the_first_revision_keeps_its_starts(cli, tmp_path, monkeypatch):
    sequence = make_translating_sequence(frame_count=40, step=(1, 0))
    data = write_dataset(tmp_path / "data", sequence)
    write_file(
        data / "slide" / "groundtruth.txt", format_rows(sequence.boxes - (np.arange(40)[:, None] == 7) * [0, 19, 0, 0])
    )
    command = "eval", data, "--tracker=template", "--protocol=tre", "--out"
    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "STARTS_REVISION", 1)
        patch.setitem(PROTOCOLS["tre"].__dict__, "get_starts", lambda sequence: get_tre_starts(sequence, -np.inf))
        expected = cli.json(*command, tmp_path / "old")["metrics"]
    manifest = json.loads((tmp_path / "old" / "run.json").read_text())
    del manifest["starts_revision"]
    write_file(tmp_path / "old" / "run.json", json.dumps(manifest))
    results = read_tree(tmp_path / "old" / "results")
    shutil.rmtree(tmp_path / "old" / "results")
    assert (
        cli.json(*command, tmp_path / "old")["metrics"] == expected != cli.json(*command, tmp_path / "new")["metrics"]
    )
    assert read_tree(tmp_path / "old" / "results") == results


def test_truncated_compile_cache_entry_is_replaced(tmp_path):
    data = write_dataset(tmp_path / "data", SEQUENCE)
    cache = tmp_path / "cache"
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}

    def run(name):
        command = JAXTRACK, "eval", data, "--tracker=template", "--out", tmp_path / name
        return subprocess.run(command, env=environment, capture_output=True, check=True).stderr

    run("first")
    entry = max(cache.iterdir(), key=os.path.getsize)
    size = entry.stat().st_size
    os.truncate(entry, size // 2)
    assert run("second") == b"" and entry.stat().st_size > 0.9 * size
