"""Small inputs with known results."""

import subprocess
import sys
import time
from pathlib import Path

import av
import cv2
import numpy as np

from jaxtrack import Sequence
from jaxtrack.media.images import InMemoryFrames

JAXTRACK = Path(sys.executable).with_name("jaxtrack")
TINY_PLUGIN = Path(__file__).with_name("fixtures") / "tiny_plugin.py"

DAWN_NAMES = ["dawn", "dawn-lite", "dawn-rpn"]


def make_translating_sequence(name="slide", frame_count=12, size=(96, 72), box=(20, 16, 24, 20), step=(2, 1), seed=0):
    """A textured patch that moves by whole pixels over a faint background."""
    rng = np.random.default_rng(seed)
    x, y, w, h = box
    background = rng.integers(110, 130, (size[1], size[0], 3), np.uint8)
    patch = cv2.resize(rng.integers(0, 256, (5, 5, 3), np.uint8), (w, h), interpolation=cv2.INTER_CUBIC)
    boxes = np.array([[x + step[0] * t, y + step[1] * t, w, h] for t in range(frame_count)])
    images = [background.copy() for _ in boxes]
    for image, (left, top, _, _) in zip(images, boxes):
        image[top : top + h, left : left + w] = patch
    return Sequence(name, boxes.astype(float), InMemoryFrames(images))


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def format_rows(boxes, separator=","):
    return "".join(separator.join(f"{value:g}" for value in box) + "\n" for box in boxes)


def write_images(directory, images, pattern="{:04d}.png", first=1):
    for number, image in enumerate(images, first):
        name = pattern.format(number)
        write_file(
            directory / name,
            cv2.imencode(Path(name).suffix.lower(), image[..., ::-1] if image.ndim == 3 else image)[1].tobytes(),
        )


def write_numbered_images(directory, numbers, pattern="{:04d}.jpg", size=(16, 12)):
    """Flat images whose grey level is their number, modulo 256."""
    for number in numbers:
        write_images(directory, [np.full((size[1], size[0], 3), number % 256, np.uint8)], pattern, number)


def write_dataset(directory, *sequences):
    for sequence in sequences:
        write_images(directory / sequence.name, sequence.frames.images)
        write_file(directory / sequence.name / "groundtruth.txt", format_rows(sequence.boxes))
    return directory


def write_video(
    path, images, codec="h264", pixel_format="yuv444p", rotation=0, hflip=False, vflip=False, **container_options
):
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, 25, {"mpeg4": {"qmax": "2"}, "ffv1": {}}.get(codec, {"crf": "8"}))
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = pixel_format
        if rotation or hflip or vflip:
            stream.set_display_rotation(rotation, hflip, vflip)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")))
        container.mux(stream.encode())
    return path


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def kill_command_when(arguments, is_ready):
    """Start the command, and kill it as soon as `is_ready()` is true."""
    with subprocess.Popen([JAXTRACK, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while not is_ready():
            assert process.poll() is None, "the command exited before it could be killed"
            time.sleep(0.005)
        process.kill()
