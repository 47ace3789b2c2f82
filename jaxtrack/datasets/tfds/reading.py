"""Reads `tfds:NAME/SPLIT`: the output of `jaxtrack data prepare`, or the catalog's `davis`."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from jaxtrack.datasets.directories import read_directory
from jaxtrack.datasets.layouts.davis import extract_mask_objects
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.datasets.tfds.builder import get_data_directory, hash_source, read_stored_metadata
from jaxtrack.datasets.tfds.records import Records
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.media.images import EncodedImages, FrameSlice
from jaxtrack.storage.files import get_natural_sort_key


class _PreparedFrames(EncodedImages):
    def __init__(
        self, name: str, count: int, encoded: Callable[[int], bytes], fingerprint: str, apply_exif: bool = True
    ) -> None:
        self.apply_exif = apply_exif
        self._name = name
        self._count = count
        self._encoded = encoded
        self._fingerprint = fingerprint

    def __len__(self) -> int:
        return self._count

    def encoded(self, index: int) -> bytes:
        return self._encoded(index)

    def describe(self, index: int) -> str:
        return f"{self._name}, frame {index}"

    def compute_fingerprint(self) -> str:
        return self._fingerprint


def _read_own_format(builder: Any, split: str, metadata: dict[str, Any], source: str) -> Dataset:
    dataset_fields = metadata["dataset"]
    original = Path(dataset_fields["source"])
    hashes = hash_source(read_directory(original, metadata["training"])) if original.exists() else {}
    if any(metadata.get(key, value) != value for key, value in hashes.items()):  # release 0.1.0 stored no "content"
        raise InputError(f"{source}: is stale, since {original} has changed; run `jaxtrack data prepare` on it again")
    labels = Records(builder, split)
    images = Records(builder, f"{split}_frames") if f"{split}_frames" in builder.info.splits else labels

    @cache
    def open_frames(first: int, count: int) -> _PreparedFrames:
        return _PreparedFrames(
            f"{source}, video at {first}",
            count,
            lambda index: images.read_byte_strings(first + index, "image")[0],
            metadata["fingerprint"],
            apply_exif=dataset_fields["layout"] != "coco",
        )

    def read_sequence(index: int) -> Sequence:
        record = builder.info.features.deserialize_example_np(labels.read_raw(index))
        extra_fields = json.loads(record["more"])
        boxes = record["boxes"]
        (first, count, start) = record["video"].tolist()
        return Sequence(
            name=record["name"].decode(),
            boxes=boxes,
            frames=FrameSlice(open_frames(first, count), start, len(boxes)) if count else None,
            absent=record["absent"] > 0 if record["absent"].size else None,
            polygons=record["polygons"].reshape(-1, 4, 2) if record["polygons"].size else None,
            tags=dict(zip(extra_fields["tags"], record["tags"].reshape(-1, len(boxes)) > 0)),
            attributes=tuple(extra_fields["attributes"]),
            anchors=record["anchors"] if record["anchors"].size else None,
            stated_size=extra_fields["size"] and tuple(extra_fields["size"]),
            no_start=tuple(map(tuple, extra_fields["no_start"])),
            outline=tuple(map(np.array, extra_fields["outline"])),
        )

    dataset = Dataset(**dataset_fields, sequences=tuple(map(read_sequence, range(len(labels)))))
    return replace(dataset, eao_range=dataset_fields["eao_range"] and tuple(dataset_fields["eao_range"]))


@lru_cache(maxsize=16)
def _read_davis_frames(records: Records, record: int) -> list[bytes]:
    return list(records.read_byte_strings(record, "video/frames"))


def _read_davis(builder: Any, split: str, source: str) -> Dataset:
    records = Records(builder, split)
    sequences = list[Sequence]()
    images = partial(_read_davis_frames, records)

    def read_image(record: int, index: int) -> bytes:
        return images(record)[index]

    for record in range(len(records)):
        name = records.read_byte_strings(record, "metadata/video_name")[0].decode()
        fingerprint = hashlib.sha256(b"".join(images(record))).hexdigest()
        frames = _PreparedFrames(f"{source}, {name}", len(images(record)), partial(read_image, record), fingerprint)
        sequences += extract_mask_objects(
            name, Path(source), frames, records.read_byte_strings(record, "video/segmentations")
        )
    return Dataset(
        f"DAVIS {split}",
        "davis",
        tuple(sorted(sequences, key=lambda sequence: get_natural_sort_key(sequence.name))),
        split=split,
    )


def read_prepared(source: str) -> Dataset:
    """Read a prepared split. Raises InputError if it is missing, stale, or of an unsupported format."""
    name, _, split = source.removeprefix("tfds:").rpartition("/")
    if not name:
        raise InputError(f"{source}: expected tfds:NAME/SPLIT")
    dataset_directory = get_data_directory() / (
        "davis/480p" if name == "davis" and (get_data_directory() / "davis/480p").exists() else name
    )
    versions = sorted(
        (path.parent for path in dataset_directory.glob("[0-9]*/dataset_info.json")),
        key=lambda path: get_natural_sort_key(path.name),
    )
    if not versions:
        raise InputError(
            f"{source}: not prepared in {get_data_directory()}; see `jaxtrack data prepare`, or set TFDS_DATA_DIR"
        )
    builder = tfds.builder_from_directory(versions[-1])
    metadata = read_stored_metadata(versions[-1])
    if split not in (splits := metadata["splits"] if metadata else builder.info.splits):
        raise make_unknown_name_error(f"split of {name}", split, splits)
    if not metadata and builder.name != "davis":
        raise InputError(f"{source}: of the catalog's datasets, only davis can be read")
    dataset = (
        _read_own_format(builder, split, metadata["splits"][split], source)
        if metadata
        else _read_davis(builder, split, source)
    )
    return replace(dataset, source=source)
