"""Tracking from keyframes."""

import csv
import json

import numpy as np
import pytest
from helpers import make_translating_sequence, write_file, write_video

from jaxtrack import InputError, load_tracker, track
from jaxtrack.engine import Track
from jaxtrack.labeling.fusion import fuse_passes
from jaxtrack.labeling.keyframes import read_keyframes

SEQUENCE = make_translating_sequence(frame_count=24, size=(128, 96))
HEADER = "frame,target,x,y,w,h\n"


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "clip.mp4", SEQUENCE.frames.images)


def read_rows(directory):
    return list(csv.DictReader((directory / "boxes.csv").read_text().splitlines()))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "3,red car,1.5,2,30,40\n9,red car,,,,\n",
        "9,red car\n3,red car,1.5,2,30,40",
        '\ufeffFrame;Target;X;Y;W;H\r\n3;"red car";1,5;2;30;40\r\n9;red car;;;;\r\n;;;;;\r\n',
        "target\tframe\tx1\ty1\tx2\ty2\nred car\t3\t1.5\t2\t31.5\t42\nred car\t9\tNaN\tNaN\tNaN\tNaN\n",
        '<annotations><track id="4" label="red car"><box frame="3" keyframe="1" xtl="1.5" ytl="2" xbr="31.5" ybr="42"/>'
        '<box frame="4" keyframe="0" xtl="2" ytl="2" xbr="9" ybr="9"/><box frame="9" outside="1"/>'
        "</track></annotations>",
    ],
)
def test_keyframe_files_read_the_same(tmp_path, text):
    ((name, boxes),) = read_keyframes(write_file(tmp_path / "keyframes", text), SEQUENCE.frames).items()
    assert (name, list(boxes), boxes[3].tolist(), boxes[9]) == ("red car", [3, 9], [1.5, 2, 30, 40], None)


def test_label_studio_keyframes(tmp_path):
    point = {"frame": 4, "enabled": False, "x": 25, "y": 50, "width": 12.5, "height": 25}
    tasks = [{"video": "/data/upload/clip.mp4", "box": [{"sequence": [point], "labels": ["cat"], "framesCount": 24}]}]
    boxes = read_keyframes(write_file(tmp_path / "export.json", json.dumps(tasks)), SEQUENCE.frames)["cat"]
    assert (boxes[3].tolist(), boxes[4]) == ([32, 48, 16, 24], None)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0,a,1,2,30,40\n0,a,1,2,30,41", "line 3: frame 0 occurs twice"),
        ("0.5,a,1,2,30,40", "0.5 is not a frame number"),
        ("0,a,1,2,30,", "has 3 values"),
        ("0,a,0.1,0.2,0.3,0.4", "fractions"),
        ("0,a", "target a has no box"),
        ("0,,1,2,30,40", "unique name"),
        ("24,a,1,2,30,40", "frames 0 to 23"),
        ("5,a,500,2,30,40", "target a, frame 5: the first box 500,2,30,40 lies outside"),
    ],
)
def test_invalid_keyframes_are_named(cli, video, tmp_path, rows, cause):
    keyframes = write_file(tmp_path / "keyframes.csv", HEADER + rows)
    assert cause in cli.error("track", video, "--tracker=wisard", "--keyframes", keyframes, "--out", tmp_path / "out")


def test_keyframes_restart_and_end_a_target_and_are_kept_exactly(cli, video, tmp_path):
    rows = "2,=a,24,18,24,20\n6,=a\n10,=a,90.125,60,24,20\n14,=a,48,30,24,20\n"
    keyframes = write_file(tmp_path / "keyframes.csv", HEADER + rows)
    cli("track", video, "--tracker=wisard", "--keyframes", keyframes, "--out", tmp_path / "out")
    actual = {int(row["frame"]): row for row in read_rows(tmp_path / "out")}
    assert list(actual) == [*range(2, 6), *range(10, 24)] and actual[2]["target"] == "'=a"
    assert [actual[index]["x"] for index in (5, 10, 23)] == ["30.00", "90.125", "66.00"] and float(actual[13]["x"]) > 70
    streamed = track(load_tracker("wisard"), iter(SEQUENCE.frames.images), keyframes=keyframes)
    batched = track(load_tracker("wisard"), SEQUENCE.frames, keyframes=keyframes)
    assert [row[:6] for row in streamed.to_rows()] == [row[:6] for row in batched.to_rows()]


def test_bidirectional_covers_earlier_frames_and_replaces_a_lost_pass():
    later = make_translating_sequence(frame_count=12, size=(128, 96), box=(70, 60, 24, 20)).frames.images
    expected = np.vstack([SEQUENCE.boxes[:12], SEQUENCE.boxes[:12] + [50, 44, 0, 0]])
    keyframes = {"a": {4: expected[4], 20: expected[20]}}
    images = [*SEQUENCE.frames.images[:12], *later]
    result = track(load_tracker("wisard"), images, keyframes=keyframes, bidirectional=True)
    assert result.starts == [0]
    np.testing.assert_allclose(result[0].boxes, expected, atol=1e-6)
    with pytest.raises(InputError, match="backwards"):
        track(load_tracker("wisard"), iter(images), keyframes=keyframes, bidirectional=True)


def make_pass(boxes, final_drift=0):
    boxes = boxes + np.linspace(0, final_drift, 5)[:, None] * [1, 0, 0, 0]
    return Track(boxes, np.ones(5), np.zeros(5, bool), np.full(5, 3), np.zeros(5))


def test_fusion_cancels_small_linear_drift_and_reduces_large_drift():
    boxes = np.array([[50.0, 50, 40, 40]] * 5)
    np.testing.assert_allclose(fuse_passes(make_pass(boxes, 2), make_pass(boxes, 1)).boxes, boxes)
    np.testing.assert_allclose(fuse_passes(make_pass(boxes, 8), make_pass(boxes, 4)).boxes, boxes, atol=1)


def test_fusion_scales_the_final_error_of_a_growing_target():
    boxes = np.array([[0.0, 0, side, side] for side in (10, 10, 10, 10, 400)])
    forward = make_pass(boxes)
    forward.boxes[-1, 0] += 12
    np.testing.assert_allclose(fuse_passes(forward, make_pass(boxes[::-1])).boxes, boxes, atol=0.2)


def test_added_keyframe_tracks_only_the_adjacent_segments(cli, video, tmp_path):
    def run(indices, directory, *options):
        rows = "".join(f"{index},a,{20 + 2 * index},{16 + index},24,20\n" for index in indices)
        keyframes = write_file(tmp_path / "keyframes.csv", HEADER + rows)
        arguments = "--tracker=wisard", "--keyframes", keyframes, "--bidirectional", "--out", tmp_path / directory
        return ("track", video, *arguments, *options)

    assert cli.json(*run([0, 8, 16], "out"))["frames_tracked"] == 4 * 9 + 8
    assert cli.json(*run([0, 8, 11, 16], "out"))["frames_tracked"] == 4 + 6  # backward and forward from frame 11
    cli(*run([0, 8, 11, 16], "fresh"))
    assert read_rows(tmp_path / "out") == read_rows(tmp_path / "fresh")
    assert "--overwrite" in cli.error(*run([0, 8], "out", "--set=radius=5"))
    write_file(tmp_path / "out" / "boxes.csv", (tmp_path / "out" / "boxes.csv").read_text() + "edited")
    assert "--overwrite" in cli.error(*run([0, 8], "out"))
