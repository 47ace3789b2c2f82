"""An export of CVAT, with its images or beside its video. Each track is a sequence."""

from collections.abc import Iterator
from pathlib import Path

from jaxtrack.datasets.annotation_tools import read_cvat
from jaxtrack.datasets.layouts.common import Layout, open_frames_beside, parse_image_number, split_tracks
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.media.images import open_image_files
from jaxtrack.media.video import list_frame_paths
from jaxtrack.storage.files import list_files, list_subdirectories


def _list_exports(directory: Path) -> list[Path]:
    return [path for path in list_files(directory, {".xml"}) if b"<annotations" in path.read_bytes()]


def _read_tracks(labels: Path) -> Iterator[Sequence]:
    paths = list_frame_paths(labels.parent)
    frames = open_image_files(paths) or open_frames_beside(labels.parent, labels.stem)
    tracks = read_cvat(labels, frames.size if frames else None)
    # Frames exported from a video are named after their number in it, which the boxes refer to.
    is_numbered = bool(paths) and all(path.stem.startswith("frame_") for path in paths)
    indices = {parse_image_number(path): index for index, path in enumerate(paths)} if is_numbered else {}
    if not all(number in indices for track in tracks for number in track.boxes):
        indices = {}
    boxes = {
        track.identifier: {indices.get(number, number): box for number, box in track.boxes.items()} for track in tracks
    }
    return split_tracks(labels.parent.name if labels.stem == "annotations" else labels.stem, labels, frames, boxes)


def read(root: Path, training: bool) -> Dataset | None:
    exports = _list_exports(root) or [path for child in list_subdirectories(root) for path in _list_exports(child)]
    sequences = tuple(sequence for path in exports for sequence in _read_tracks(path))
    return Dataset(root.name, "cvat", sequences) if exports else None


LAYOUT = Layout("CVAT", "annotations.xml, with images/ or the video", read)
