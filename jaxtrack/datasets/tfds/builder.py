"""Prepares any dataset that jaxtrack reads.

A record is read whole, so the split `S` holds one record of labels per sequence, and `S_frames` one per image.
"""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from jaxtrack.datasets.directories import read_directory
from jaxtrack.datasets.records import Dataset, compute_content_hash, compute_fingerprint
from jaxtrack.errors import InputError
from jaxtrack.storage.migration import migrate

FORMAT = 1
_VERSION = "1.0.0"


def get_data_directory() -> Path:
    """Return the directory in which tensorflow-datasets stores datasets."""
    return Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()


def _make_label_records(dataset: Dataset) -> Iterator[dict[str, Any]]:
    lengths = {video: len(frames) for video, frames in dataset.videos.items()}
    first_records = dict(zip(lengths, np.cumsum([0, *lengths.values()]).tolist()))

    def to_array(values: Any, dtype: type, *shape: int) -> np.ndarray:
        return np.asarray([] if values is None else values, dtype).reshape(-1, *shape)

    for sequence in dataset.sequences:
        video = (
            [first_records[sequence.images.video], lengths[sequence.images.video], sequence.images.first]
            if sequence.frames
            else [0, 0, 0]
        )
        extra_fields = {
            "attributes": sequence.attributes,
            "tags": list(sequence.tags),
            "no_start": sequence.no_start,
            "size": sequence.stated_size,
        }
        yield {
            "name": sequence.name,
            "boxes": sequence.boxes.astype(np.float64),
            "absent": to_array(sequence.absent, np.int64),
            "polygons": to_array(sequence.polygons, np.float64, 8),
            "anchors": to_array(sequence.anchors, np.int64),
            "tags": to_array(list(sequence.tags.values()), np.int64),
            "video": np.array(video, np.int64),
            "more": json.dumps({**extra_fields, "outline": [polygon.tolist() for polygon in sequence.outline]}),
        }


def _make_frame_records(dataset: Dataset) -> Iterator[dict[str, Any]]:
    return ({"image": frames.encoded(index)} for frames in dataset.videos.values() for index in range(len(frames)))


def _make_features() -> dict[str, Any]:
    def make_tensor(dtype: type, *shape: int) -> Any:
        # As bytes, since a record's own floats have only 32 bits, which would change scores.
        return tfds.features.Tensor(shape=(None, *shape), dtype=dtype, encoding="zlib")

    return {
        "name": tfds.features.Text(),
        "boxes": make_tensor(np.float64, 4),
        "absent": make_tensor(np.int64),
        "polygons": make_tensor(np.float64, 8),
        "anchors": make_tensor(np.int64),
        "tags": make_tensor(np.int64),
        "video": make_tensor(np.int64),  # its first record among the frames, its length, and the sequence's start in it
        "more": tfds.features.Text(),
        "image": tfds.features.Tensor(shape=(), dtype=np.bytes_),
    }


def _describe_split(dataset: Dataset, training: bool) -> dict[str, Any]:
    dataset_fields = {
        field.name: getattr(dataset, field.name) for field in fields(dataset) if field.name != "sequences"
    }
    return {"dataset": dataset_fields, "training": training} | hash_source(dataset)


def hash_source(dataset: Dataset) -> dict[str, str]:
    return {"fingerprint": compute_fingerprint(dataset.sequences), "content": compute_content_hash(dataset.sequences)}


def _make_builder(name: str, splits: dict[str, Dataset], metadata: dict[str, Any], directory: Path) -> Any:
    empty_record = {**next(_make_label_records(next(iter(splits.values())))), "image": b""}
    empty_record = {key: value[:0] for key, value in empty_record.items()}

    class Tracking(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
        VERSION = tfds.core.Version(_VERSION)

        def _info(self) -> Any:
            return tfds.core.DatasetInfo(
                builder=self,
                description="Single-object tracking sequences, prepared by jaxtrack.",
                features=tfds.features.FeaturesDict(_make_features()),
                metadata=tfds.core.MetadataDict(jaxtrack={"format": FORMAT, "splits": metadata}),
                disable_shuffling=True,
            )

        def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
            labels = {split: self._generate_examples(_make_label_records(item)) for split, item in splits.items()}
            return labels | {
                f"{split}_frames": self._generate_examples(_make_frame_records(item))
                for split, item in splits.items()
                if item.videos
            }

        def _generate_examples(self, records: Iterator[dict[str, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
            return enumerate({**empty_record, **record} for record in records)

    Tracking.name = name
    # array_record reads any record directly, but exists only for Linux.
    return Tracking(data_dir=directory, file_format="array_record" if sys.platform == "linux" else "parquet")


def read_stored_metadata(version_directory: Path) -> dict[str, Any] | None:
    """Return the metadata that `prepare` stored, or None for a dataset that it did not write."""
    path = version_directory / "metadata.json"
    metadata = json.loads(path.read_text(encoding="utf-8")).get("jaxtrack") if path.exists() else None
    return metadata and migrate(metadata, FORMAT, path)


def prepare(source: Path, name: str | None = None) -> list[str]:
    """Prepare the splits of `source`, unless they are up to date, and return their `tfds:NAME/SPLIT` names.

    Raises:
        InputError: `name` is invalid, or belongs to a dataset from another source.
    """
    name = name or re.sub(r"[^a-z0-9]+", "_", source.resolve().name.lower()).strip("_")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"name {name!r}: use --name with lower-case letters, digits and _, starting with a letter")
    datasets = {training: read_directory(source, training) for training in (True, False)}
    splits = {dataset.split: dataset for dataset in datasets.values()}
    metadata = json.loads(
        json.dumps({dataset.split: _describe_split(dataset, training) for training, dataset in datasets.items()})
    )
    dataset_directory = get_data_directory() / name
    stored = read_stored_metadata(dataset_directory / _VERSION)
    if dataset_directory.exists() and any(dataset_directory.iterdir()):
        sources = {split["dataset"]["source"] for split in stored["splits"].values()} if stored else set()
        if sources != {datasets[False].source}:
            raise InputError(
                f"{dataset_directory}: holds a dataset that was not prepared from {source}; choose another --name"
            )
    if not stored or stored["splits"] != metadata:
        dataset_directory.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(
            dir=dataset_directory.parent, prefix=".preparing-"
        ) as temporary_directory:  # the old copy is kept until the new one is complete
            builder = _make_builder(name, splits, metadata, Path(temporary_directory))
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
            shutil.rmtree(dataset_directory / _VERSION, ignore_errors=True)
            Path(builder.data_dir).rename(dataset_directory / _VERSION)
    return [f"tfds:{name}/{split}" for split in splits]
