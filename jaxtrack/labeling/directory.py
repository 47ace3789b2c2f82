"""The output directory of `track`: its manifest, its rules against replacing work, and its cache of passes."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.engine.jobs import Track
from jaxtrack.errors import InputError
from jaxtrack.labeling.result import BOXES_FILE_NAME
from jaxtrack.storage.files import OVERWRITE_ADVICE, check_no_overwrite, hash_file, write_atomically
from jaxtrack.storage.manifest import ManifestSpec, read_manifest, write_manifest

OVERLAY_FILE_NAME = "overlay.mp4"
PAGE_FILE_NAME = "review.html"
TRACKING = ManifestSpec("track.json", 1, (BOXES_FILE_NAME, OVERLAY_FILE_NAME, PAGE_FILE_NAME))


@dataclass
class TrackDirectory:
    path: Path
    identity: dict[str, Any]  # the video's content, the tracker and the seed
    _used_passes: set[Path] = field(default_factory=set)

    def _is_revision(self, names: list[str], has_keyframes: bool) -> bool:
        """Return True if a result for `names` only adds to the stored one, which has not been edited."""
        boxes = self.path / BOXES_FILE_NAME
        if not (self.path / TRACKING.file_name).exists() or not boxes.exists() or not self.identity["video_sha256"]:
            return False
        stored = read_manifest(self.path, TRACKING)
        if (stored.get("video_sha256"), stored.get("boxes_sha256")) != (
            self.identity["video_sha256"],
            hash_file(boxes),
        ):
            return False
        is_same_tracker = all(stored.get(key) == value for key, value in json.loads(json.dumps(self.identity)).items())
        return not stored["targets"] or (has_keyframes and is_same_tracker and set(stored["targets"]) <= set(names))

    def check_writable(self, inputs: list[object], names: list[str], has_keyframes: bool, overwrite: bool) -> None:
        """Raise InputError if writing would replace one of `inputs`, or other work without `overwrite`."""
        outputs = [*TRACKING.outputs, TRACKING.file_name]
        for source in (source for source in inputs if isinstance(source, str | Path)):
            if Path(source).expanduser().resolve() in [(self.path / name).resolve() for name in outputs]:
                raise InputError(f"{source}: is an input, and would be replaced; use another output directory")
        if not overwrite and not self._is_revision(names, has_keyframes):
            check_no_overwrite(self.path, outputs, OVERWRITE_ADVICE)

    def remove_derived_files(self) -> None:
        """Remove what shows the previous boxes."""
        for name in (OVERLAY_FILE_NAME, PAGE_FILE_NAME, TRACKING.file_name):
            (self.path / name).unlink(missing_ok=True)

    def finish(self, description: Mapping[str, Any]) -> None:
        """Write the manifest, and delete the cached passes that this result does not use."""
        checksum = {"boxes_sha256": hash_file(self.path / BOXES_FILE_NAME)}
        write_manifest(self.path, TRACKING, {"format": TRACKING.version, **description, **self.identity, **checksum})
        for path in set(self.path.glob(".passes/*.npy")) - self._used_passes:
            path.unlink()

    def _get_pass_path(self, start: int, box: Floats, backwards: bool) -> Path:
        key = json.dumps([self.identity, start, box.tolist(), backwards], sort_keys=True)
        path = self.path / ".passes" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npy"
        self._used_passes.add(path)
        return path

    def load_pass(self, start: int, box: Floats, backwards: bool, row_count: int) -> Track | None:
        """Return the first rows of a stored pass. A tracker is causal, so they do not depend on where it ended."""
        try:
            rows = np.load(self._get_pass_path(start, box, backwards))[:row_count]
        except (EOFError, OSError, ValueError):
            return None
        track = Track(rows[:, :4], rows[:, 4], rows[:, 5] > 0, rows[:, 6].astype(int), rows[:, 7])
        return track if len(rows) == row_count else None

    def save_pass(self, start: int, box: Floats, backwards: bool, track: Track) -> None:
        with write_atomically(self._get_pass_path(start, box, backwards)) as temporary_path:
            np.save(temporary_path, np.column_stack(track[:5]))
