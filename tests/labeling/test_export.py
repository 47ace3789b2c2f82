"""Exports for annotation tools. experiments/check_datumaro.py reads them with Datumaro too."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import make_translating_sequence, read_tree, write_dataset, write_video
from pycocotools.coco import COCO

from jaxtrack import load_dataset, load_tracker, track

SEQUENCE = make_translating_sequence()
NAME = '<b>&"cat", one'


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """The first target is lost on frames 5 and 6, and the second exists on frames 2 and 3."""
    directory = tmp_path_factory.mktemp("tracked")
    images = [np.zeros_like(image) if index in (5, 6) else image for index, image in enumerate(SEQUENCE.frames.images)]
    keyframes = {NAME: {0: SEQUENCE.boxes[0]}, "dog": {2: SEQUENCE.boxes[2], 4: None}}
    track(load_tracker("wisard"), write_video(directory / "a.mp4", images), out=directory / "out", keyframes=keyframes)
    return directory / "out"


def export(cli, result, tmp_path, format, *options):
    cli("export", result, "--format", format, "--out", tmp_path / format, *options)
    return tmp_path / format


VISIBLE = [0, 1, 2, 3, 4, 7, 8, 9, 10, 11]


@pytest.mark.parametrize("format", ["mot", "cvat"])
def test_export_reads_back(cli, result, tmp_path, format):
    first, second = load_dataset(export(cli, result, tmp_path, format)).sequences
    assert np.flatnonzero(first.present).tolist() == VISIBLE and (second.frames.first, len(second)) == (2, 2)
    np.testing.assert_equal(first.boxes[VISIBLE], SEQUENCE.boxes[VISIBLE])
    assert np.abs(first.images.read(3).astype(int) - SEQUENCE.frames.read(3)).mean() < 6


def test_lost_frames_are_marked(cli, result, tmp_path):
    rows = np.loadtxt(export(cli, result, tmp_path, "mot") / "gt" / "gt.txt", delimiter=",")
    assert rows[0].tolist() == [1, 1, 21, 17, 24, 20, 1, 1, 1] and rows[rows[:, 6] == 0, 0].tolist() == [6, 7]
    tracks = ElementTree.parse(export(cli, result, tmp_path, "cvat") / "annotations.xml").findall("track")
    outside = {item.get("label"): [box.get("frame") for box in item if box.get("outside") == "1"] for item in tracks}
    assert outside == {NAME: ["5", "6"], "dog": ["4"]}


def test_pycocotools_reads_the_coco_export(cli, result, tmp_path):
    directory = export(cli, result, tmp_path, "coco")
    coco = COCO(directory / "annotations" / "instances_default.json")
    annotations = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds(catNms=[NAME])))
    assert [coco.imgs[annotation["image_id"]]["frame_id"] for annotation in annotations] == VISIBLE
    assert [annotation["bbox"] for annotation in annotations] == SEQUENCE.boxes[VISIBLE].tolist()
    assert all((directory / "images" / "default" / image["file_name"]).exists() for image in coco.imgs.values())


def test_yolo_export(cli, result, tmp_path):
    files = read_tree(export(cli, result, tmp_path, "yolo", "--no-images"))
    values = np.array(files["obj_train_data/frame_000000.txt"].split(), float) * [1, 96, 72, 96, 72]
    np.testing.assert_allclose(values, [0, 32, 26, 24, 20], atol=1e-4)
    assert files["obj_train_data/frame_000005.txt"] == b"" and not any(name.endswith(".jpg") for name in files)


def test_run_exports_each_sequence(cli, tmp_path):
    cli("eval", write_dataset(tmp_path / "data", SEQUENCE), "--tracker=wisard", "--out", tmp_path / "run")
    (actual,) = load_dataset(export(cli, tmp_path / "run", tmp_path, "mot")).sequences
    np.testing.assert_equal(actual.boxes, SEQUENCE.boxes)


def test_result_without_a_manifest_needs_its_video(cli, result, tmp_path):
    """Release 0.1.0 wrote only boxes.csv and the overlay."""
    (tmp_path / "boxes.csv").write_bytes((result / "boxes.csv").read_bytes())
    assert "--data" in cli.error("export", tmp_path, "--format=coco")
    directory = export(cli, tmp_path, tmp_path, "coco", "--data", result.with_name("a.mp4"))
    assert len(json.loads((directory / "annotations" / "instances_default.json").read_text())["images"]) == 12
    other = write_video(tmp_path / "other.mp4", SEQUENCE.frames.images)
    assert "not the video" in cli.error("export", result, "--format=coco", "--data", other, "--out", tmp_path / "x")
