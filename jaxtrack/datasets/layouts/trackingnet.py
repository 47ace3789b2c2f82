"""TrackingNet: the whole set, or one of its chunks."""

from pathlib import Path

from jaxtrack.datasets.layouts.common import Layout
from jaxtrack.datasets.layouts.label_directory import read_chunk
from jaxtrack.datasets.records import Dataset
from jaxtrack.storage.files import list_subdirectories

_SPLIT_SIZES = {"train": 12 * 2511, "test": 511}


def read(root: Path, training: bool) -> Dataset | None:
    directories = [directory for directory in [root, *list_subdirectories(root)] if (directory / "anno").is_dir()]
    chunks = {
        "train": [directory for directory in directories if directory.name.startswith("TRAIN_")],
        "test": [directory for directory in directories if directory.name == "TEST"],
    }
    split = "train" if (training or not chunks["test"]) and chunks["train"] else "test"
    sequences = tuple(sequence for chunk in chunks[split] for sequence in read_chunk(chunk / "anno"))
    if not sequences:
        return None
    return Dataset(f"TrackingNet {split}", "trackingnet", sequences, split=split, full_size=_SPLIT_SIZES[split])


LAYOUT = Layout("TrackingNet", "TEST/{anno/SEQ.txt,frames/SEQ/}", read)
