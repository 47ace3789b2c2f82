"""The records that every layout is read into."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from jaxtrack.arrays import Flags, Floats, Ints
from jaxtrack.boxes import has_area
from jaxtrack.datasets.regions import box_to_polygon
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.media.images import EncodedImages
from jaxtrack.media.source import FrameSource


@dataclass(frozen=True, eq=False)
class Sequence:
    """One target in one video."""

    name: str
    boxes: Floats  # (frames, 4), 0-based; NaN where there is no label
    frames: FrameSource | None = None  # None where only labels are available, which suffices for scoring
    absent: Flags | None = None  # (frames,): flagged as out of view or fully hidden, whatever the box says
    polygons: Floats | None = None  # (frames, 4, 2): VOT's rotated boxes, in its pixel-inclusive coordinates
    tags: Mapping[str, Flags] = field(default_factory=dict)  # name -> (frames,)
    attributes: tuple[str, ...] = ()
    anchors: Ints | None = None  # (frames,): 1 starts a forward run, -1 a backward one
    stated_size: tuple[int, int] | None = None  # width and height, where the labels give them
    no_start: tuple[tuple[int, int], ...] = ()  # inclusive ranges of frames in which TRE may not start
    label_file: object = None  # for messages
    outline: tuple[Floats, ...] = ()  # a photo's polygons, each (points, 2)

    def __post_init__(self) -> None:
        if self.name in ("", "..") or Path(self.name).name != self.name:
            raise InputError(f"{self.name!r} cannot be a sequence's name, since result files are named after it")

    def __len__(self) -> int:
        return len(self.boxes)

    @cached_property
    def regions(self) -> Floats:
        """(frames, 4, 2): the ground truth as VOT's polygons."""
        return box_to_polygon(self.boxes) if self.polygons is None else self.polygons

    @cached_property
    def present(self) -> Flags:
        """(frames,): where the target is labeled and visible."""
        labeled = has_area(self.boxes)
        return labeled if self.absent is None else labeled & ~self.absent

    @property
    def images(self) -> FrameSource:
        if self.frames is None:
            raise InputError(f"{self.name}: has labels but no frames, so results can be scored but not made")
        return self.frames

    @property
    def size(self) -> tuple[int, int]:
        return self.stated_size or self.images.size


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str  # the benchmark and edition, as far as the directory identifies them
    layout: str  # selects the `Benchmark` record
    sequences: tuple[Sequence, ...]
    origin: int = 0  # of the coordinates in its label and result files
    split: str = "test"
    eao_range: tuple[int, int] | None = None  # the sequence lengths that VOT's EAO averages over
    source: str = ""  # the argument of `load_dataset`
    full_size: int | None = None  # the number of sequences in the whole benchmark, if known
    benchmark: str | None = None  # set if the user named it; it then selects the record instead of `layout`

    @property
    def label(self) -> str:
        """The name to print beside a score. It marks a subset as one."""
        count = len(self.sequences)
        if self.full_size and count < self.full_size:
            return f"{self.name} subset ({count} of {self.full_size} sequences)"
        return f"{self.name} ({count} {'sequence' if count == 1 else 'sequences'})"

    @property
    def videos(self) -> dict[Hashable, FrameSource]:
        """Each whole video once, however many sequences are slices of it."""
        return {
            sequence.frames.video: getattr(sequence.frames, "parent", sequence.frames)
            for sequence in self.sequences
            if sequence.frames is not None
        }

    def select(self, names: Iterable[str] | None) -> "Dataset":
        """Return a dataset of the named sequences; None keeps all. Raises InputError for an unknown name."""
        if names is None:
            return self
        expected = set(names)
        available = {sequence.name for sequence in self.sequences}
        if missing := expected - available:
            raise make_unknown_name_error("sequence", min(missing), available)
        if not expected:
            raise InputError("no sequence is selected")
        selected = tuple(sequence for sequence in self.sequences if sequence.name in expected)
        return replace(self, sequences=selected, full_size=self.full_size or len(self.sequences))


def make_empty_boxes(count: int) -> Floats:
    return np.full((count, 4), np.nan)


def compute_fingerprint(sequences: Iterable[Sequence], with_frames: bool = True) -> str:
    """Return a hash of the names, labels and, `with_frames`, images. It does not depend on where the data is."""
    digest = hashlib.sha256()
    for sequence in sequences:
        digest.update(repr((sequence.name, sorted(sequence.tags))).encode())
        tags = [flags for _, flags in sorted(sequence.tags.items())]
        for labels in (sequence.boxes, sequence.absent, sequence.polygons, sequence.anchors, *tags, *sequence.outline):
            digest.update(b"none" if labels is None else np.nan_to_num(labels.astype(float), nan=-1e9).tobytes())
        if with_frames and sequence.frames is not None:
            digest.update(sequence.frames.compute_fingerprint().encode())
    return digest.hexdigest()


def hash_frames(*sources: FrameSource) -> str:
    """Return a hash of every byte of the videos that `sources` show."""
    digest = hashlib.sha256()
    for frames in sources:
        video = getattr(frames, "parent", frames)
        checksum = video.checksum if isinstance(video, EncodedImages) else video.compute_fingerprint()
        digest.update(f"{checksum}+{frames.first}".encode())
    return digest.hexdigest()


def compute_content_hash(sequences: Iterable[Sequence]) -> str:
    """Return a hash of all frames. `compute_fingerprint` covers only the length of most image files."""
    return hash_frames(*(sequence.frames for sequence in sequences if sequence.frames is not None))
