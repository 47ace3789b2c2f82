"""ILSVRC2015 VID: each object's track is a sequence."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from jaxtrack.datasets.layouts.common import Layout, find_split_directory, parse_image_number, split_tracks
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.media.images import list_images, open_image_files
from jaxtrack.storage.files import list_files, list_subdirectories


def _read_integers(element: ElementTree.Element, *paths: str) -> list[int]:
    return [int(element.findtext(path, "")) for path in paths]


def _read_tracks(labels: Path, images: Path) -> Iterator[Sequence]:
    tracks: dict[int, dict[int, list[int]]] = defaultdict(dict)
    size = None
    for path in list_files(labels, {".xml"}):
        try:
            frame = ElementTree.parse(path).getroot()
            size = tuple(_read_integers(frame, "size/width", "size/height"))
            for element in frame.iter("object"):
                track, left, top, right, bottom = _read_integers(
                    element, "trackid", *(f"bndbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax"))
                )
                tracks[track][parse_image_number(path)] = [left, top, right - left + 1, bottom - top + 1]
        except (ElementTree.ParseError, ValueError) as error:
            raise InputError(f"{path}: not a VID label ({error})") from None
    return split_tracks(labels.name, labels, open_image_files(list_images(images)), tracks, stated_size=size)


def read(root: Path, training: bool) -> Dataset | None:
    labels = root / "Annotations" / "VID"
    if not labels.is_dir():
        return None
    split = find_split_directory(labels, training)
    videos = [
        video for part in list_subdirectories(split) for video in list_subdirectories(part) or [part]
    ]  # val has no parts
    tracks = (
        track for video in videos for track in _read_tracks(video, root / "Data" / "VID" / video.relative_to(labels))
    )
    return Dataset(f"ILSVRC VID {split.name}", "vid", tuple(tracks), split=split.name)


LAYOUT = Layout("ILSVRC VID", "{Annotations,Data}/VID/SPLIT/", read)
