"""DAVIS 2016 and 2017: each object is a sequence, with boxes taken from its masks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image  # OpenCV would turn a palette's indices into colors

from jaxtrack.datasets.layouts.common import Layout, split_tracks
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.media.images import list_images, open_image_files
from jaxtrack.media.source import FrameSource
from jaxtrack.storage.files import list_subdirectories, read_text


def extract_mask_objects(
    video: str, labels: Path, frames: FrameSource | None, masks: Iterable[bytes]
) -> Iterator[Sequence]:
    """Yield a sequence for each object in `masks`: PNG files whose values, or palette indices, are object ids."""
    tracks: dict[int, dict[int, Iterable[int]]] = defaultdict(dict)
    for frame_index, data in enumerate(masks):
        try:
            mask = np.atleast_3d(np.asarray(Image.open(BytesIO(data))))[..., 0].astype(np.uint8)
        except OSError:
            raise InputError(f"{labels}: mask {frame_index} is not an image, or is truncated") from None
        for value in np.flatnonzero(np.bincount(mask.ravel())[1:]) + 1:
            tracks[int(value)][frame_index] = cv2.boundingRect((mask == value).view(np.uint8))
    if 255 in tracks:  # 2016's only object, and in 2017 a void region
        void_track = tracks.pop(255)
        tracks = tracks or {1: void_track}
    return split_tracks(video, labels, frames, tracks)


def read(root: Path, training: bool) -> Dataset | None:
    root = root / "DAVIS" if (root / "DAVIS").is_dir() else root
    resolution = next(
        (name for name in ("480p", "Full-Resolution", "1080p") if (root / "Annotations" / name).is_dir()), None
    )
    if resolution is None:
        return None
    split = "train" if training else "val"
    videos = list_subdirectories(root / "Annotations" / resolution)
    lists = [root / "ImageSets" / edition / f"{split}.txt" for edition in ("2017", "2016", resolution)]
    split_file = next(filter(Path.exists, lists), None)
    if split_file:  # 2017 lists videos, and 2016 the paths of their frames
        names = {part for entry in read_text(split_file).split() for part in entry.split("/")}
        videos = [video for video in videos if video.name in names]
    sequences: list[Sequence] = []
    for video in videos:
        frames = open_image_files(list_images(root / "JPEGImages" / resolution / video.name))
        sequences += extract_mask_objects(video.name, video, frames, map(Path.read_bytes, list_images(video)))
    return Dataset(f"DAVIS {split}" if split_file else "DAVIS", "davis", tuple(sequences), split=split)


LAYOUT = Layout("DAVIS", "{Annotations,JPEGImages}/480p/SEQ/", read)
