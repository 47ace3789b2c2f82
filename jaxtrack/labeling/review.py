"""The review page: one HTML file that plays a result, points to its doubtful frames, and edits its keyframes."""

from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from jaxtrack.boxes import has_area, iou
from jaxtrack.datasets.status import Status
from jaxtrack.engine import Track
from jaxtrack.labeling.directory import OVERLAY_FILE_NAME
from jaxtrack.labeling.result import TrackResult
from jaxtrack.media.drawing import TRACK_COLORS
from jaxtrack.media.overlay import OverlayWriter
from jaxtrack.storage.files import write_atomically

_MAX_EMBEDDED_BYTES = 100 * 2**20  # a larger video is read from beside the page
_CHUNK_BYTES = 3 * 2**16  # a multiple of 3, so that base64 pads only the last chunk
_MAX_SUGGESTIONS = 6
_MIN_SUGGESTION_SPACING = 15  # in frames
_MIN_DOUBT = 0.25


def suggest_frames(track: Track) -> list[tuple[int, str]]:
    """Return the rows that are most in need of a look, most urgent first, each with the reason."""
    is_tracked = has_area(track.boxes) & (track.status != Status.STARTED)
    if not is_tracked.any():
        return []
    typical_confidence = max(np.quantile(track.confidence[is_tracked], 0.75), 1e-6)
    doubts = {
        "lost from here": 2.0 * (track.lost & ~np.r_[False, track.lost[:-1]]),
        "low confidence": np.where(track.lost, 0, 1 - track.confidence / typical_confidence),
        "the box jumps": np.r_[0, 0.6 - np.nan_to_num(iou(track.boxes[1:], track.boxes[:-1]), nan=1)] * ~track.lost,
    }
    by_reason = np.stack(list(doubts.values())) * is_tracked
    doubt = by_reason.max(0)
    suggestions: list[tuple[int, str]] = []
    while len(suggestions) < _MAX_SUGGESTIONS and doubt.max() >= _MIN_DOUBT:
        row = int(doubt.argmax())
        suggestions.append((row, list(doubts)[by_reason[:, row].argmax()]))
        doubt[max(row - _MIN_SUGGESTION_SPACING, 0) : row + _MIN_SUGGESTION_SPACING] = 0
    return suggestions


def _describe_target(name: str, start: int, track: Track, keyframes: dict[int, Any]) -> dict[str, Any]:
    lost_edges = start + np.flatnonzero(np.diff(np.r_[False, track.lost, False]))
    confidence = np.round(track.confidence.astype(float), 2).tolist()
    return {
        "name": name,
        "start": start,
        "confidence": [value if is_present else None for value, is_present in zip(confidence, has_area(track.boxes))],
        "lost": lost_edges.reshape(-1, 2).tolist(),
        "suggestions": [(start + row, reason) for row, reason in suggest_frames(track)],
        "keyframes": list(keyframes.items()),
    }


def _iterate_video_source(video: Path) -> Iterator[str]:
    """Yield the `src` of the page's video in chunks, so that memory does not grow with the video."""
    if video.stat().st_size > _MAX_EMBEDDED_BYTES:
        yield video.name
        return
    yield "data:video/mp4;base64,"
    with video.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield b64encode(chunk).decode()


def write_review_page(
    path: Path, title: str, overlay: OverlayWriter, result: TrackResult, keyframes: dict[str, dict[int, Any]]
) -> None:
    """Write the page for the overlay that `overlay` has written beside `path`."""
    data = {
        "pictureSize": overlay.info.size,
        "videoSize": overlay.size,
        "pixelAspectRatio": float(overlay.info.pixel_aspect_ratio),
        "times": np.round(overlay.times, 5).tolist(),
        "colors": ["#{:02x}{:02x}{:02x}".format(*color) for color in TRACK_COLORS],
        "targets": [
            _describe_target(name, start, track, keyframes[name])
            for name, start, track in zip(result.names, result.starts, result)
        ],
    }
    template = Environment(loader=PackageLoader("jaxtrack.labeling", "."), autoescape=True).get_template("review.html")
    with write_atomically(path) as temporary_path:
        source = _iterate_video_source(path.with_name(OVERLAY_FILE_NAME))
        template.stream(title=title, data=data, source=source).dump(str(temporary_path), "utf-8")
