"""A JSON export of Label Studio, beside its videos. Each region is a sequence."""

from collections.abc import Iterator
from pathlib import Path

from jaxtrack.datasets.annotation_tools import (
    LABEL_STUDIO_MARKER,
    convert_label_studio_regions,
    normalize_video_name,
    read_label_studio_tasks,
)
from jaxtrack.datasets.layouts.common import Layout, split_tracks
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.media.video import VIDEO_SUFFIXES, open_video
from jaxtrack.storage.files import list_files, list_subdirectories


def _read_tracks(labels: Path, videos: list[Path]) -> Iterator[Sequence]:
    videos_by_name: dict[str, list[Path]] = {}
    for video in videos:
        videos_by_name.setdefault(normalize_video_name(video.name), []).append(video)
    for name, regions in read_label_studio_tasks(labels).items():
        matches = videos_by_name.get(name, [])
        if len(matches) != 1:
            raise InputError(f"{labels}: needs one video called {name} beside it, and there are {len(matches)}")
        frames = open_video(matches[0])
        tracks = convert_label_studio_regions(labels, regions, frames.size, len(frames))
        yield from split_tracks(matches[0].stem, labels, frames, {track.identifier: track.boxes for track in tracks})


def read(root: Path, training: bool) -> Dataset | None:
    exports = [path for path in list_files(root, {".json"}) if LABEL_STUDIO_MARKER in path.read_bytes()]
    if not exports:
        return None
    videos = [
        path for directory in [root, *list_subdirectories(root)] for path in list_files(directory, VIDEO_SUFFIXES)
    ]
    return Dataset(root.name, "label-studio", tuple(track for path in exports for track in _read_tracks(path, videos)))


LAYOUT = Layout("Label Studio", "EXPORT.json, with the videos", read)
