"""The entry point for loading datasets."""

from pathlib import Path

from jaxtrack.datasets.directories import read_directory
from jaxtrack.datasets.records import Dataset


def load_dataset(source: str | Path, training: bool = False, edition: str = "") -> Dataset:
    """Load a dataset.

    Args:
        source: A directory as the dataset is distributed, or `tfds:NAME/SPLIT`.
        training: Where the directory has several splits, select the training split instead of the evaluation split.
        edition: Where the directory holds several benchmarks, the one to read, such as "uav20l".

    Raises:
        InputError: The layout is unknown, or a label file is invalid.
    """
    if str(source).startswith("tfds:"):
        from jaxtrack.datasets.tfds.reading import read_prepared

        return read_prepared(str(source))
    return read_directory(source, training, edition)
