"""Random access to a prepared split's records, still encoded."""

import struct
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import tensorflow_datasets as tfds
from tensorflow_datasets.proto import tf_example_pb2

from jaxtrack.errors import InputError

_read_lock = Lock()  # global, because a Records must be picklable


def _index_tfrecord(path: Path) -> list[tuple[Path, int, int]]:
    """Return each record's path, offset and length. A record is: length (8 bytes), CRC (4), data, CRC (4)."""
    locations = []
    size = path.stat().st_size
    with path.open("rb") as file:
        while header := file.read(12):
            length = struct.unpack("<Q", header[:8].ljust(8))[0]
            if file.tell() + length + 4 > size:
                raise InputError(f"{path}: truncated")
            locations.append((path, file.tell(), length))
            file.seek(length + 4, 1)
    return locations


class Records:
    """Reads TFRecord, the catalog's default format, itself, because tensorflow-datasets needs TensorFlow for it."""

    def __init__(self, builder: Any, split: str) -> None:
        self._locations = None
        if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
            self._locations = [
                location for path in builder.info.splits[split].filepaths for location in _index_tfrecord(Path(path))
            ]
        else:
            self._source = builder.as_data_source(split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)

    def __len__(self) -> int:
        return len(self._source if self._locations is None else self._locations)

    def read_raw(self, index: int) -> bytes:
        if self._locations is None:
            with _read_lock:
                return self._source[index]
        path, start, length = self._locations[index]
        with path.open("rb") as file:
            file.seek(start)
            return file.read(length)

    def read_byte_strings(self, index: int, feature: str) -> Sequence[bytes]:
        return tf_example_pb2.Example.FromString(self.read_raw(index)).features.feature[feature].bytes_list.value
