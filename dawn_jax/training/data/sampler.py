"""Samples targets from any mix of photo and video datasets."""

from collections.abc import Sequence as Many

import numpy as np

from dawn_jax.training.data.compositing import Subject
from dawn_jax.training.recipe import ClipConfig
from jaxtrack.datasets import Dataset, Sequence, load_dataset
from jaxtrack.errors import InputError
from jaxtrack.protocols import get_benchmark

_MIN_SIDE = 6
_NEIGHBOR_RANGE = 12  # in sequence indices; datasets list sequences of one class together


def load_data(sources: Many[str], validate: str | None = None) -> tuple[list[Dataset], Dataset | None]:
    """Return the training splits of `sources`, and the validation data: `validate`, or else the first val split."""
    datasets = [load_dataset(source, training=True) for source in sources]
    if validate:
        return datasets, load_dataset(validate)
    others = (load_dataset(item.source) for item in datasets if item.split == "train" and get_benchmark(item).has_video)
    return datasets, next((other for other in others if other.split == "val"), None)


def _get_usable_frames(sequence: Sequence) -> np.ndarray:
    return np.flatnonzero(sequence.present & (sequence.boxes[:, 2:].min(1) >= _MIN_SIDE))


def get_sampling_weight(sequence: Sequence) -> float:
    """Return a sequence's weight relative to the others of its dataset."""
    usable = _get_usable_frames(sequence)
    if len(sequence) > 1 or not len(usable):
        return float(np.sqrt(len(usable)))
    # A tiny object has no detail, and one that fills its photo has no surroundings.
    area = sequence.boxes[0, 2:].prod()
    return (
        (2 if sequence.outline else 1) * min(1, area / 40**2) * min(1, max(1.15 - area / np.prod(sequence.size), 0.15))
    )


class ClipSampler:
    def __init__(self, datasets: Many[Dataset], clips: ClipConfig) -> None:
        self._clips = clips
        self._sequences = [sequence for dataset in datasets for sequence in dataset.sequences]
        weights = []
        for dataset in datasets:
            sequence_weights = np.array([get_sampling_weight(sequence) for sequence in dataset.sequences])
            if not sequence_weights.any():
                raise InputError(f"{dataset.source}: has no box of at least {_MIN_SIDE} pixels to train on")
            image_count = sum({item.images.video: len(item) for item in sorted(dataset.sequences, key=len)}.values())
            is_photo_dataset = all(len(sequence) == 1 for sequence in dataset.sequences)
            weights.append(
                sequence_weights
                / sequence_weights.sum()
                * np.sqrt(image_count)
                * (clips.photo_weight if is_photo_dataset else 1)
            )
        self._weights = np.concatenate(weights).cumsum()
        outlined = np.concatenate(weights) * [bool(sequence.outline) for sequence in self._sequences]
        self._outlined = outlined.cumsum() if outlined.any() else self._weights

    def sample_sequence_index(self, rng: np.random.Generator) -> int:
        return _sample_index(rng, self._weights)

    def sample_track(self, sequence_index: int, rng: np.random.Generator) -> list[Subject]:
        """Return one target on each frame of a clip. A photo gives the same subject on every frame."""
        sequence = self._sequences[sequence_index]
        count = self._clips.frames + 1
        usable = _get_usable_frames(sequence)
        if self._clips.span:
            span = round(np.exp(rng.uniform(np.log(min(2 * count, self._clips.span)), np.log(self._clips.span))))
            start = rng.integers(max(len(usable) - span, 0) + 1)
            usable = usable[start : start + span]
        frame_indices = np.sort(rng.choice(usable, count, replace=len(usable) < count))
        if rng.random() < 0.5 * self._clips.degrade:
            frame_indices = frame_indices[::-1]
        subjects = {index: _load_subject(sequence, index) for index in set(frame_indices)}
        return [subjects[index] for index in frame_indices]

    def sample_object(self, rng: np.random.Generator, outlined: bool = True) -> Subject:
        """Return an object to paste, or to use as a background."""
        return self._sample_subject(_sample_index(rng, self._outlined if outlined else self._weights), rng)

    def sample_impostor(self, sequence_index: int, rng: np.random.Generator) -> Subject | None:
        """Return the target of a neighboring sequence of another video, or None if there is none."""
        video = self._sequences[sequence_index].images.video
        start = max(sequence_index - _NEIGHBOR_RANGE, 0)
        neighbors = self._sequences[start : sequence_index + _NEIGHBOR_RANGE + 1]
        weights = [get_sampling_weight(other) * (other.images.video != video) for other in neighbors]
        return self._sample_subject(start + _sample_index(rng, np.cumsum(weights)), rng) if any(weights) else None

    def _sample_subject(self, sequence_index: int, rng: np.random.Generator) -> Subject:
        sequence = self._sequences[sequence_index]
        return _load_subject(sequence, rng.choice(_get_usable_frames(sequence)))


def _sample_index(rng: np.random.Generator, cumulative_weights: np.ndarray) -> int:
    return int(np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1], "right"))


def _load_subject(sequence: Sequence, index: int) -> Subject:
    outline = tuple(polygon for polygon in sequence.outline if np.ptp(polygon, axis=0).min() >= 2)
    return Subject(sequence.images.read(int(index)), sequence.boxes[index], outline)
