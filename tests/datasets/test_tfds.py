import os
import struct
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import format_rows, make_translating_sequence, write_dataset, write_file, write_video

from jaxtrack import load_dataset
from jaxtrack.datasets.records import compute_fingerprint

WISARD = "--tracker", "wisard"


def test_prepared_dataset_scores_as_its_source_until_the_source_changes(cli, tmp_path):
    data = write_dataset(
        tmp_path / "My Clips", make_translating_sequence("a"), make_translating_sequence("b", 7, (80, 90))
    )
    video_sequence = make_translating_sequence()
    write_video(data / "c.mp4", video_sequence.frames.images)
    write_file(data / "c.txt", format_rows(video_sequence.boxes + 0.1))
    assert cli.json("data", "prepare", data)["prepared"] == ["tfds:my_clips/test"]
    directory, prepared = (
        cli.json("eval", item, *WISARD, "--out", tmp_path / name)
        for name, item in [("x", data), ("y", "tfds:my_clips/test")]
    )
    assert prepared["sequences"] == directory["sequences"] and len(directory["sequences"]) == 3
    assert tfds.data_source("my_clips", split="test", download=False)[0]["name"] == b"c"
    assert "tensorflow" not in sys.modules

    write_dataset(data, make_translating_sequence("d"))
    assert "stale" in cli.error("data", "check", "tfds:my_clips/test")
    cli("data", "prepare", data)
    other = data.rename(tmp_path / "moved")
    assert cli.json("data", "check", "tfds:my_clips/test")["images"] == 43
    assert "another --name" in cli.error("data", "prepare", other, "--name", "my_clips")
    assert "unknown split" in cli.error("data", "check", "tfds:my_clips/train")
    assert "not prepared" in cli.error("data", "check", "tfds:nothing/test")


@pytest.mark.parametrize("part", ["vot2017/ball2", "mot15/train/TUD-Campus", "clips/val/davis_libby", "otb/Deer"])
def test_prepared_dataset_preserves_every_annotation(unpack_benchmark, cli, part):
    source = unpack_benchmark(part) / part
    (name,) = cli.json("data", "prepare", source)["prepared"]
    directory = load_dataset(source)
    prepared = load_dataset(name)
    assert compute_fingerprint(prepared.sequences, False) == compute_fingerprint(directory.sequences, False)
    for actual, expected in zip(prepared.sequences, directory.sequences):
        assert (actual.attributes, actual.no_start, actual.size) == (
            expected.attributes,
            expected.no_start,
            expected.size,
        )
        np.testing.assert_array_equal(actual.images.read(len(actual) - 1), expected.images.read(len(actual) - 1))
    assert (prepared.label, prepared.layout, prepared.origin, prepared.eao_range) == (
        directory.label,
        directory.layout,
        directory.origin,
        directory.eao_range,
    )


@pytest.mark.parametrize("file_format", ["array_record", "tfrecord"])
def test_tfds_catalog_davis(cli, tmp_path, monkeypatch, file_format):
    """Written with the catalogue's own builder and features; only its download is replaced."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    sequence = make_translating_sequence()
    frames = []
    masks = []
    for number, (image, (x, y, w, h)) in enumerate(zip(sequence.frames.images, sequence.boxes.astype(int))):
        mask = np.zeros(image.shape[:2], np.uint8)
        mask[y : y + h, x : x + w] = 1
        frames.append(str(write_file(tmp_path / f"{number}.jpg", cv2.imencode(".jpg", image)[1].tobytes())))
        masks.append(str(write_file(tmp_path / f"{number}.png", cv2.imencode(".png", mask)[1].tobytes())))
    example = {
        "video": {"frames": frames, "segmentations": masks},
        "metadata": {"num_frames": 12, "video_name": "bear"},
    }
    from tensorflow_datasets.video.davis.davis import Davis as davis

    monkeypatch.setattr(davis, "_split_generators", lambda self, dl_manager: {"validation": iter([(0, example)])})
    builder = davis(data_dir=os.environ["TFDS_DATA_DIR"], file_format="array_record")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    if file_format == "tfrecord":
        record = builder.as_data_source("validation", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)[0]
        directory = Path(builder.data_dir)
        next(directory.glob("*.array_record-*")).unlink()
        write_file(
            directory / "davis-validation.tfrecord-00000-of-00001",
            struct.pack("<QI", len(record), 0) + record + bytes(4),
        )
        write_file(
            directory / "dataset_info.json",
            (directory / "dataset_info.json").read_text().replace("array_record", "tfrecord"),
        )
    result = cli.json("eval", "tfds:davis/validation", *WISARD, "--out", tmp_path / "run")
    assert result["sequences"]["bear-1"]["mean_iou"] == 1
