"""Datasets: each layout on disk is recognized, and read into the same records."""

from jaxtrack.datasets.loading import load_dataset
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.media.source import FrameSource
from jaxtrack.media.video import open_video

__all__ = ["Dataset", "FrameSource", "Sequence", "load_dataset", "open_video"]
