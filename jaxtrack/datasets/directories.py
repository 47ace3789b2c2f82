"""Recognizes the layout of a dataset's directory."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from jaxtrack.datasets.layouts import LAYOUTS
from jaxtrack.datasets.records import Dataset
from jaxtrack.errors import InputError


def read_directory(source: str | Path, training: bool = False, edition: str = "") -> Dataset:
    """Read `source` with the first layout that recognizes it. Raises InputError if none does."""
    root = Path(source).expanduser().resolve()
    if not root.exists():
        raise InputError(f"{source}: no such file or directory")
    readers = (layout.edition_readers.get(edition, layout.read) for layout in LAYOUTS)
    dataset = next(filter(None, (read(root, training) for read in readers)), None)
    if dataset is None:
        patterns = "; ".join(f"{layout.name}: {layout.file_pattern}" for layout in LAYOUTS)
        raise InputError(f"{source}: not in a known layout. These are: {patterns}")
    if not dataset.sequences:
        raise InputError(f"{source}: is laid out as {dataset.name}, but has no labeled sequence")
    # Result files are named after sequences, on file systems that may ignore case.
    name, count = Counter(sequence.name.casefold() for sequence in dataset.sequences).most_common(1)[0]
    if count > 1:
        raise InputError(f"{source}: {count} sequences are called {name}")
    return replace(dataset, source=str(root))
