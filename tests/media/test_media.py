"""Frame order, random access to videos, and the overlay's timing."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import make_translating_sequence, write_images

from jaxtrack import InputError, open_video
from jaxtrack.media.numbering import order_frame_paths
from jaxtrack.media.overlay import write_overlay
from jaxtrack.media.video import VideoFile
from jaxtrack.storage.files import get_natural_sort_key

IMAGES = make_translating_sequence(frame_count=60, size=(170, 100)).frames.images


def write_timed_video(path, timestamps, codec="h264", keyframe_interval=8, pixel_aspect_ratio=Fraction(1)):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"g": str(keyframe_interval), "bf": "2"})
        stream.codec_context.height, stream.codec_context.width = IMAGES[0].shape[:2]
        stream.codec_context.sample_aspect_ratio = pixel_aspect_ratio
        for timestamp, image in zip(timestamps, IMAGES):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = timestamp, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    "names",
    [
        "1 2 3",
        "0 5 10",
        "0 33 67 100",
        "1700000000000 1700000000100 1700000000300",
        "20240101_120058 20240101_120059 20240101_120100",
        "120058 120059 120100 120101",
        "0.25 0.5 0.75 1.0",
        "a b c",
    ],
)
def test_valid_frame_names_are_accepted_in_order(names):
    paths = [Path(f"{name}.png") for name in names.split()]
    assert list(order_frame_paths(sorted(paths, key=lambda path: get_natural_sort_key(path.name)))) == paths


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("1.jpg,1_mask.png,2.jpg,2_mask.png", "1_mask.png: is not named like"),
        ("1.jpg,1 (1).jpg,2.jpg,2 (1).jpg", "is not named like"),
        ("1.jpg,1.png,2.jpg,2.png", "there twice"),
        ("01.jpg,1.jpg,2.jpg", "there twice"),
        ("0.jpg,5.jpg,15.jpg", "missing between 5.jpg and 15.jpg"),
        ("000058.jpg,000059.jpg,000061.jpg", "missing between"),
        ("cam1_1.jpg,cam1_2.jpg,cam2_1.jpg,cam2_2.jpg", "two videos"),
    ],
)
def test_copies_masks_and_gaps_are_rejected(names, cause):
    with pytest.raises(InputError, match=cause):
        order_frame_paths(list(map(Path, names.split(","))))


def test_frames_of_several_sizes_keep_their_coordinates(tmp_path):
    write_images(tmp_path, [IMAGES[0][:50, :80], IMAGES[1], IMAGES[2][:60]])
    video = open_video(tmp_path)
    assert video.size == (170, 100) and video.read(0).shape == (100, 170, 3)
    assert (video.read(0)[:50, :80] == IMAGES[0][:50, :80]).all() and (video.read(1) == IMAGES[1]).all()


@pytest.mark.parametrize(
    ("name", "codec", "keyframe_interval"),
    [
        ("a.mp4", "h264", 8),
        ("a.mkv", "h264", 1000),
        ("a.ts", "h264", 8),
        ("a.avi", "mpeg4", 8),
        ("a.mpg", "mpeg2video", 8),
    ],
)
def test_backward_reads_are_exact_and_decode_each_frame_about_once(
    tmp_path, monkeypatch, name, codec, keyframe_interval
):
    path = write_timed_video(tmp_path / name, range(60), codec, keyframe_interval)
    with av.open(str(path)) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    decoded = []
    decode_from = VideoFile._decode_from
    monkeypatch.setattr(
        VideoFile, "_decode_from", lambda *arguments: (decoded.append(1) or x for x in decode_from(*arguments))
    )
    video = open_video(path)
    assert all((video.read(index) == expected[index]).all() for index in reversed(range(60))) and len(decoded) <= 120
    assert all((video.read(index) == expected[index]).all() for index in np.random.default_rng(0).permutation(60))


def test_overlay_keeps_timestamps_and_pixel_aspect_ratio(tmp_path):
    timestamps = [0, 1, 2, 12, 13, 40]
    path = write_timed_video(tmp_path / "a.mkv", timestamps, pixel_aspect_ratio=Fraction(4, 3))
    write_overlay(tmp_path / "overlay.mp4", open_video(path), [])
    with av.open(str(tmp_path / "overlay.mp4")) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
        np.testing.assert_allclose([25 * frame.time for frame in container.decode(video=0)], timestamps, atol=0.01)
