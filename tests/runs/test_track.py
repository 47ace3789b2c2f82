"""`jaxtrack track` on files as people have them."""

import errno
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import make_translating_sequence, write_file, write_images, write_video
from PIL import ExifTags, Image

from jaxtrack import InputError, Options, load_tracker, open_video, track
from jaxtrack.labeling.result import RowWriter
from jaxtrack.media.images import InMemoryFrames
from jaxtrack.storage.manifest import lock_directory

SEQUENCE = make_translating_sequence(size=(97, 73))
IMAGES = SEQUENCE.frames.images
WISARD = "--tracker", "wisard", "--box", "20,16,24,20"


def read_boxes_csv(output_directory):
    return np.genfromtxt(output_directory / "boxes.csv", delimiter=",", names=True)


@pytest.fixture
def frames(tmp_path):
    write_images(tmp_path / "frames", IMAGES, "frame{}.png")
    return tmp_path / "frames"


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mp4", "h264", "yuv444p"),
        ("é b.MOV", "h264", "gray"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("a.mkv", "h264", "yuv444p10le"),
        ("a:b.webm", "libvpx-vp9", "yuv420p"),
    ],
)
def test_video_files_of_odd_size(cli, tmp_path, name, codec, pixels):
    cli("track", write_video(tmp_path / name, IMAGES, codec, pixels), *WISARD, "--out", tmp_path / "out")
    actual = read_boxes_csv(tmp_path / "out")
    assert actual.dtype.names == ("frame", "target", "x", "y", "w", "h", "confidence", "lost")
    assert actual["frame"].tolist() == list(range(12)) and actual["x"].tolist() == SEQUENCE.boxes[:, 0].tolist()
    with av.open(tmp_path / "out" / "overlay.mp4") as overlay:
        stream = overlay.streams.video[0]
        assert (
            stream.codec_context.name,
            stream.codec_context.pix_fmt,
            stream.frames,
            stream.average_rate,
            stream.codec_context.width,
        ) == (
            "h264",
            "yuv420p",
            12,
            25,
            98,
        )


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_rotation_metadata_is_applied_as_in_opencv(tmp_path, rotation):
    path = write_video(tmp_path / "phone.mp4", IMAGES, rotation=rotation)
    upright = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    assert upright.shape[0] == (73 if rotation == 180 else 97)
    assert np.abs(open_video(path).read(0).astype(int) - upright).mean() < 3


def test_frames_of_a_video_can_be_read_in_any_order(tmp_path):
    video = open_video(write_video(tmp_path / "a.mp4", IMAGES))
    in_order = [video.read(index) for index in range(12)]
    for index in (7, 2, 11, 3, 8, 0):
        np.testing.assert_array_equal(video.read(index), in_order[index])


@pytest.mark.parametrize(
    "convert", [lambda x: x[..., 0], lambda x: x.astype(np.uint16) * 257, lambda x: np.dstack([x[..., 0] * 0 + 255, x])]
)
def test_grayscale_16_bit_and_alpha_images(cli, tmp_path, convert):
    write_images(tmp_path / "frames", map(convert, IMAGES), "{}.PNG")
    cli("track", tmp_path / "frames", *WISARD, "--out", tmp_path / "out", "--no-overlay")
    assert read_boxes_csv(tmp_path / "out")["x"].tolist() == SEQUENCE.boxes[:, 0].tolist()


def test_several_boxes_and_later_starts(cli, frames, tmp_path):
    result = cli.json("track", frames, *WISARD, "--box", "30, 21, 24, 20@5", "--out", tmp_path / "out")
    actual = read_boxes_csv(tmp_path / "out")
    assert [item["frames"] for item in result["targets"]] == [12, 7]
    assert actual[actual["target"] == 1][["frame", "x"]].tolist() == [(frame, 20 + 2 * frame) for frame in range(5, 12)]


def test_overlay_shows_the_box_the_lost_state_and_diagnostics(tmp_path):
    sequence = make_translating_sequence(size=(320, 240), box=(150, 120, 50, 44), frame_count=3)
    video = InMemoryFrames([*sequence.frames.images, np.full((240, 320, 3), 120, np.uint8)])
    (actual,) = track(load_tracker("dawn-lite"), video, sequence.boxes[:1], tmp_path, options=Options(diagnostics=True))
    assert set(actual.diagnostics) == {"region", "attention", "response", "foreground", "background"}
    overlay = open_video(tmp_path / "overlay.mp4")
    (x, y, _, h) = np.round(actual.boxes[2]).astype(int)
    seen, lost = (overlay.read(index)[y + h // 2, x].astype(int) for index in (2, 3))
    assert seen[1] - seen[2] > 60 and lost[0] - lost[1] > 60  # yellow, then red
    assert np.abs(overlay.read(2)[:100, :320].astype(int) - video.read(2)[:100]).mean() < 6  # the picture is untouched
    assert overlay.size == (320 + 192, 240) and overlay.read(2)[:, 320:].std() > 30


def test_coordinate_grid(cli, frames, tmp_path):
    assert "--grid" in cli.error("track", frames, "--grid", 3, *WISARD, "--out", tmp_path)
    image = cv2.imread(cli.json("track", frames, "--grid", 3, "--out", tmp_path)["grid"])
    assert image.shape == (73, 97, 3) and image[70, 50, 0] < 70 < image[70, 52, 0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--box", "1,2,3"], "--box 1,2,3"),
        (["--box", "1,2,0,4"], "1,2,0,4"),
        (["--box", "200,2,5,4"], "outside the 97x73 frame"),
        (["--box", "1,2,5,4@12"], "frames 0 to 11"),
        (["--set", "raduis=3"], "did you mean 'radius'"),
        (["--set", "radius=1000"], "[1, 64]"),
        (["--set", "bits=99"], "[1, 24]"),
        (["--set", "threshold=nan"], "threshold must be in [0, 1], got nan"),
        (["--set", "memory=2.5"], "integer"),
        (["--set", "radius"], "KEY=VALUE"),
        (["--tracker", "wizard"], "did you mean 'wisard'"),
        (["--weights", "w"], "has no weights"),
        (["--config", "missing.toml"], "missing.toml"),
        (["--seed", "x"], "--seed"),
    ],
)
def test_bad_options_are_one_line(cli, frames, tmp_path, arguments, cause):
    assert cause in cli.error("track", frames, *WISARD, *arguments, "--out", tmp_path / "out")
    assert not (tmp_path / "out" / "boxes.csv").exists()


def test_config_file_and_set(cli, frames, tmp_path):
    config = write_file(tmp_path / "c.toml", '\ufefftracker = "wisard"\r\nradius = 1\r\n')
    for name, more, last in [("a", [], None), ("b", ["--set", "radius=4"], 42)]:
        cli(
            "track", frames, "--box", "20,16,24,20", "--config", config, *more, "--out", tmp_path / name, "--no-overlay"
        )
        assert (read_boxes_csv(tmp_path / name)["x"][-1] == 42) == (last == 42)
    assert "line 1" in cli.error(
        "track", frames, *WISARD, "--config", write_file(config, "radius = = 1"), "--out", tmp_path
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv", "fast.mp4"])
def test_truncated_video_is_rejected(cli, tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 256, (30, 72, 96, 3), np.uint8)
    path = write_video(tmp_path / name, noise, **({"movflags": "faststart"} if name == "fast.mp4" else {}))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert name in cli.error("track", path, *WISARD, "--out", tmp_path / "out")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.with_name("cover.jpg").write_bytes(path.read_bytes()), "cover.jpg: is not named like"),
        (lambda path: path.with_suffix(".jpg").write_bytes(path.read_bytes()), "there twice"),
        (Path.unlink, "missing between frame8.png and frame10.png"),
        (lambda path: path.write_bytes(path.read_bytes()[:-900]), "frame9.png: not an image, or truncated"),
    ],
)
def test_invalid_frame_is_rejected(cli, frames, tmp_path, damage, cause):
    damage(frames / "frame9.png")
    assert cause in cli.error("track", frames, *WISARD, "--out", tmp_path / "out")
    write_file(frames / "boxes.txt", "20,16,24,20")
    assert cause in cli.error("data", "check", frames)


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(IMAGES[0]).save(tmp_path / "1.jpg", exif=exif, quality=98)
    assert np.abs(open_video(tmp_path).read(0).astype(int) - np.rot90(IMAGES[0], -1)).mean() < 8


def test_non_utf8_metadata_is_ignored(tmp_path):
    path = write_video(tmp_path / "old.avi", IMAGES, "mpeg4", "yuv420p")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert len(open_video(path)) == 12


def test_oversized_frame_is_rejected(tmp_path):
    write_images(tmp_path, [np.zeros((2, 8193), np.uint8)])
    with pytest.raises(InputError, match=r"\[1, 8192\]"):
        track(load_tracker("wisard"), tmp_path, [(0, 0, 2, 2)])


def test_earlier_results_and_other_files_are_kept(cli, frames, tmp_path):
    notes = write_file(tmp_path / "out" / "notes.txt", "mine")
    cli("track", frames, *WISARD, "--out", notes.parent)
    assert "--overwrite" in cli.error("track", frames, *WISARD, "--out", notes.parent)
    cli("track", frames, *WISARD, "--box", "1,1,9,9", "--out", notes.parent, "--overwrite")
    assert notes.read_text() == "mine" and len(read_boxes_csv(notes.parent)) == 24


def test_full_disk_leaves_no_partial_file(cli, frames, tmp_path, monkeypatch):
    def fill_disk(writer, rows):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(RowWriter, "write", fill_disk)
    assert "boxes.csv: No space left" in cli.error("track", frames, *WISARD, "--no-overlay", "--out", tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} <= {".lock"}


def test_interruption_keeps_tracked_frames(tmp_path):
    class Interrupted:
        def init(self, image, box):
            self.boxes = [box] * 4

        def update(self, image):
            if not self.boxes:
                raise KeyboardInterrupt
            return self.boxes.pop()

    with pytest.raises(KeyboardInterrupt):
        track(Interrupted, IMAGES, SEQUENCE.boxes[:1], tmp_path)
    assert read_boxes_csv(tmp_path)["frame"].tolist() == [0, 1, 2, 3, 4]


def test_frames_in_memory_and_numpy_starts(frames, monkeypatch):
    monkeypatch.chdir(frames)
    for video in (".", IMAGES, np.array(IMAGES), np.array(IMAGES)[..., 0]):
        tracks = track(load_tracker("wisard"), video, SEQUENCE.boxes[[0, 5]], starts=np.array([0, 5]))
        assert [result.boxes[-1].tolist() for result in tracks] == [SEQUENCE.boxes[-1].tolist()] * 2


def test_input_and_concurrent_results_are_never_replaced(cli, tmp_path):
    video = write_video(tmp_path / "overlay.mp4", IMAGES)
    assert "is an input" in cli.error("track", video, *WISARD, "--out", tmp_path, "--overwrite") and video.exists()
    with lock_directory(tmp_path / "out"):
        assert "another process" in cli.error("track", video, *WISARD, "--out", tmp_path / "out")


@pytest.mark.parametrize("is_stack", [False, True])
def test_16_bit_frames_are_scaled_by_the_range_of_the_sequence(tmp_path, is_stack):
    images = [np.uint16([[7200 + 50 * index, 7255 + 50 * index]]) for index in range(5)]
    if is_stack:
        cv2.imwritemulti(tmp_path / "stack.tif", images)
    else:
        write_images(tmp_path, images)
    video = open_video(tmp_path / "stack.tif" if is_stack else tmp_path)
    assert [video.read(index)[0, :, 0].tolist() for index in (0, 2, len(video) - 1)] == [
        [0, 55],
        [100, 155],
        [200, 255],
    ]


@pytest.mark.parametrize(("hflip", "vflip"), [(True, False), (False, True)])
def test_mirror_matrix_is_applied(tmp_path, hflip, vflip):
    actual = open_video(write_video(tmp_path / "a.mp4", IMAGES, hflip=hflip, vflip=vflip)).read(0)
    assert np.abs(actual.astype(int) - np.flip(IMAGES[0], int(hflip))).mean() < 5


@pytest.mark.parametrize("name", ["a.ts", "a.mp4", "a.mkv"])
def test_video_that_is_damaged_in_the_middle_is_rejected(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 256, (30, 72, 96, 3), np.uint8)
    path = write_video(tmp_path / name, noise, pixel_format="yuv420p")
    assert len(open_video(path)) == 30
    data = bytearray(path.read_bytes())
    start = len(data) // 2 // 188 * 188
    data[start : start + 188 * 20] = bytes(188 * 20)
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"damaged|truncated"):
        list(map(open_video(path).read, range(30)))
