"""Detects a bad label or a corrupt frame before a long run reaches it."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from jaxtrack.datasets.records import Dataset
from jaxtrack.media.source import FrameSource
from jaxtrack.protocols.benchmarks import get_benchmark
from jaxtrack.protocols.registry import choose_protocol
from jaxtrack.protocols.starts import check_start
from jaxtrack.runtime.process import get_core_count
from jaxtrack.runtime.progress import open_progress_bar


def _list_used_frames(dataset: Dataset) -> list[tuple[FrameSource, list[int]]]:
    """Return each video, with the indices of the frames that its sequences cover."""
    indices: dict[object, set[int]] = defaultdict(set)
    for sequence in dataset.sequences:
        indices[sequence.images.video].update(range(sequence.images.first, sequence.images.first + len(sequence)))
    return [(frames, sorted(indices[video])) for video, frames in dataset.videos.items()]


def check_dataset(dataset: Dataset, progress: bool = False) -> int:
    """Raise InputError unless the benchmark's protocol can run, or photos can be read. Return the number of images."""
    if get_benchmark(dataset).has_video:
        protocol = choose_protocol(dataset)
        for sequence in dataset.sequences:
            for start in protocol.get_starts(sequence):
                check_start(sequence, start.frame, start.box)
    videos = _list_used_frames(dataset)
    with (
        open_progress_bar("checking", sum(len(indices) for _, indices in videos), progress) as advance,
        ThreadPoolExecutor(get_core_count()) as pool,
    ):

        def decode(frames: FrameSource, indices: list[int]) -> int:
            for index in indices:
                frames.read(index)
                advance(1)
            return len(indices)

        return sum(pool.map(decode, *zip(*videos)))
