"""Tracks forward from keyframes as the frames arrive."""

import time
from array import array
from typing import Any

import jax
import numpy as np

from jaxtrack.arrays import Image
from jaxtrack.datasets.status import Status
from jaxtrack.engine import Options, Stream, Track
from jaxtrack.engine.stream import run_key
from jaxtrack.labeling.keyframes import Keyframes
from jaxtrack.labeling.result import TrackResult, TrackRow
from jaxtrack.labeling.segments import SEQUENCE_NAME
from jaxtrack.media.drawing import Mark
from jaxtrack.runtime.limits import check_first_box
from jaxtrack.tracker import Estimate, Tracker

_COLUMN_COUNT = 8  # box, confidence, lost, status and seconds
_ENDED = Estimate(np.full(4, np.nan), 0.0, False)


class OnlineTracker:
    """It keeps 64 bytes for each target and frame, and with `keeps_diagnostics` those too."""

    def __init__(
        self, tracker: Tracker, keyframes: Keyframes, seed: int, options: Options, keeps_diagnostics: bool
    ) -> None:
        self._stream = Stream(tracker, options.diagnostics, options.executor)
        self._keyframes = keyframes
        self._key = run_key(seed, SEQUENCE_NAME)
        self._keeps_diagnostics = keeps_diagnostics
        self._identifiers: dict[str, int] = {}  # of the targets that the stream follows
        self._starts = {
            name: next(i for i, box in boxes.items() if box is not None) for name, boxes in keyframes.items()
        }
        self._columns = {name: array("d") for name in keyframes}
        self._diagnostics: dict[str, dict[int, Any]] = {name: {} for name in keyframes}  # by row
        self.frame_count = 0

    def _estimate_targets(self, image: Image) -> dict[str, tuple[Estimate, Status]]:
        keyframes = {
            name: boxes[self.frame_count] for name, boxes in self._keyframes.items() if self.frame_count in boxes
        }
        for name in keyframes.keys() & self._identifiers.keys():
            self._stream.remove(self._identifiers.pop(name))
        by_identifier = self._stream.update_targets(image) if self._identifiers else {}
        estimates = {
            name: (by_identifier[identifier], Status.TRACKED) for name, identifier in self._identifiers.items()
        }
        for name, box in keyframes.items():
            if box is not None:
                check_first_box(box, image.shape[1::-1], f"target {name}, frame {self.frame_count}")
                self._identifiers[name] = self._stream.add(image, box, self._key)
                estimates[name] = Estimate(box, 1.0, False), Status.STARTED
        return estimates

    def update(self, image: Image) -> tuple[list[tuple[TrackRow, bool]], list[Mark]]:
        """Track into the next frame. Return its rows, each with whether it is a keyframe, and what to draw."""
        start_time = time.perf_counter()
        estimates = self._estimate_targets(image)
        seconds = (time.perf_counter() - start_time) / max(len(estimates), 1)
        rows = []
        marks = []
        for index, (name, start) in enumerate(self._starts.items()):
            (box, confidence, lost, diagnostics), status = estimates.get(name, (_ENDED, Status.SKIPPED))
            x, y, w, h = box.tolist()
            if self.frame_count >= start:
                self._columns[name].extend([x, y, w, h, float(confidence), bool(lost), status, seconds])
            if diagnostics is not None and self._keeps_diagnostics:
                self._diagnostics[name][self.frame_count - start] = diagnostics
            if name in estimates:
                row = TrackRow(self.frame_count, name, x, y, w, h, float(confidence), bool(lost))
                rows.append((row, status == Status.STARTED))
                marks.append(Mark(format_label(name), index, box, row.confidence, row.lost, diagnostics))
        self.frame_count += 1
        return rows, marks

    def _make_track(self, name: str) -> Track:
        rows = np.array(self._columns[name]).reshape(-1, _COLUMN_COUNT)
        diagnostics = None
        if stored := self._diagnostics[name]:
            zeros = jax.tree.map(np.zeros_like, next(iter(stored.values())))
            diagnostics = jax.tree.map(
                lambda *parts: np.stack(parts), *(stored.get(row, zeros) for row in range(len(rows)))
            )
        return Track(rows[:, :4], rows[:, 4], rows[:, 5] > 0, rows[:, 6].astype(int), rows[:, 7], diagnostics)

    def get_result(self) -> TrackResult:
        result = TrackResult(map(self._make_track, self._keyframes), self._keyframes, self._starts.values())
        result.tracked_frame_count = sum(int((track.status != Status.SKIPPED).sum()) for track in result)
        return result


def format_label(name: str) -> str:
    """Return a target's name for the overlay, where a number alone would read as a confidence."""
    return f"#{name}" if name.isdecimal() else name
