"""Distractors and occluders, which are pasted beside a clip's target or in front of it."""

from dataclasses import dataclass, replace

import numpy as np

from dawn_jax.training.data.compositing import Pose, Subject
from dawn_jax.training.data.sampler import ClipSampler
from jaxtrack.arrays import Floats
from jaxtrack.boxes import centre, from_center

_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_OUT_OF_VIEW_DISTANCE = 99.0


@dataclass
class PastedObject:
    """Lengths are in units of the target's width and height, each averaged with its geometric mean side."""

    subject: Subject
    pose: Pose
    size: Floats | float  # (2,), or one side for something that keeps its own aspect ratio
    positions: Floats  # (frames, 2), from the target's center
    in_front: bool
    rigid: bool = False

    def get_box(self, index: int, target: Floats) -> Floats:
        side = np.sqrt(target[2:].prod())
        unit = (target[2:] + side) / 2
        size = self.size * unit
        if np.isscalar(self.size):
            extent = self.pose.get_extent(self.subject)[2:]
            size = extent * self.size * side / np.sqrt(extent.prod())
        return from_center(centre(target) + self.positions[index] * unit, size)


def _to_unit_vectors(bearings: Floats) -> Floats:
    return np.stack([np.cos(bearings), np.sin(bearings)], -1)


def make_distractor(sampler: ClipSampler, track: list[Subject], pose: Pose, rng: np.random.Generator) -> PastedObject:
    """Return another object, or the target from another frame, which only the memories can distinguish."""
    frame_count = len(track)
    is_same_object = rng.random() < (0.7 if track[0].outline else 0.45)
    own_pose = Pose.upright(rng, rng.random() < 0.5).perturb_pose(rng, rng.uniform(1.2, 3))
    own_pose = replace(
        own_pose, angle=own_pose.angle + pose.angle * is_same_object, tint=own_pose.tint + rng.normal(0, 0.07, 3)
    )
    bearing = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.35, frame_count).cumsum()
    distance = np.clip(rng.uniform(0.9, 1.5) + rng.normal(0, 0.15, frame_count).cumsum(), 0.65, 2)
    distance[0] = max(distance[0], 1.1)
    distance[: rng.integers(frame_count) * (rng.random() < 0.3)] = _OUT_OF_VIEW_DISTANCE
    subject = track[rng.integers(frame_count)] if is_same_object else sampler.sample_object(rng)
    positions = distance[:, None] * _to_unit_vectors(bearing)
    return PastedObject(subject, own_pose, np.exp(rng.normal(0, 0.15)), positions, rng.random() < 0.3)


def make_group(track: list[Subject], pose: Pose, rng: np.random.Generator) -> list[PastedObject]:
    """Three to five copies of the target close around it, which a box that grows would enclose."""
    frame_count = len(track)
    member_count = rng.integers(3, 6)
    first_bearing = rng.uniform(0, 2 * np.pi)
    members = []
    for index in range(member_count):
        own_pose = Pose.upright(rng, rng.random() < 0.5).perturb_pose(rng, 2)
        own_pose = replace(own_pose, angle=own_pose.angle + pose.angle, tint=own_pose.tint + rng.normal(0, 0.1, 3))
        bearings = first_bearing + 2 * np.pi * index / member_count + rng.normal(0, 0.2, frame_count).cumsum()
        distances = np.clip(rng.uniform(0.8, 1.3) + rng.normal(0, 0.1, frame_count).cumsum(), 0.7, 1.8)
        distances[0] = max(distances[0], 1)
        positions = distances[:, None] * _to_unit_vectors(bearings)
        subject = track[rng.integers(frame_count)]
        members.append(PastedObject(subject, own_pose, np.exp(rng.normal(0, 0.12)), positions, in_front=False))
    return members


def _as_rectangle(subject: Subject) -> Subject:
    return Subject(subject.image, subject.box, (subject.box[:2] + _CORNERS * subject.box[2:],))


def _make_solid_rectangle(color: Floats) -> Subject:
    return _as_rectangle(Subject(np.full((132, 132, 3), color, np.uint8), np.array([2.0, 2, 128, 128])))


def _compute_mean_color(subject: Subject) -> Floats:
    """(3,): the mean inside its box, never 0."""
    positions = (subject.box[:2] + np.linspace(0.1, 0.9, 8)[:, None] * subject.box[2:]).astype(int)
    return subject.image.take(positions[:, 1], 0, mode="clip").take(positions[:, 0], 1, mode="clip").mean((0, 1)) + 8


def _sample_occluder(sampler: ClipSampler, rng: np.random.Generator) -> Subject:
    """Return an object, a rounded or square patch of an image, or a solid rectangle."""
    kind = rng.random()
    subject = sampler.sample_object(rng, outlined=kind < 0.3)
    if kind < 0.3:
        return subject
    if rng.random() < 0.5:
        image_size = np.array(subject.image.shape[1::-1])
        size = image_size * rng.uniform(0.15, 0.6, 2)
        subject = Subject(subject.image, np.r_[rng.random(2) * (image_size - size), size])
    patch = Subject(subject.image, subject.box)
    if kind < 0.9:
        return patch if kind < 0.65 else _as_rectangle(patch)
    return _make_solid_rectangle(np.clip(rng.uniform(0, 255) + rng.normal(0, 30, 3), 0, 255))


def make_occluder(sampler: ClipSampler, target: Subject, frame_count: int, rng: np.random.Generator) -> PastedObject:
    """Return an object that crosses in front. A slow one contaminates the memory before it covers the target."""
    is_full_occlusion = rng.random() < 0.65
    size = rng.uniform(1.25, 2.3, 2) if is_full_occlusion else rng.uniform(0.6, 1.3, 2) * [1, rng.choice([1, 3])]
    time = np.arange(frame_count) - rng.uniform(0.35, 0.9) * frame_count
    clearance = 0.6 + size.max() / 2
    distances = np.sign(time) * np.abs(time / time[0]) ** rng.uniform(1, 2) * clearance * rng.uniform(1, 1.8)
    heading = _to_unit_vectors(np.array(rng.uniform(0, 2 * np.pi)))
    positions = distances[:, None] * heading / np.abs(heading).max() + rng.normal(
        0, 0.08 if is_full_occlusion else 0.25, 2
    )
    subject = _sample_occluder(sampler, rng)
    pose = Pose.upright(rng, rng.random() < 0.5)
    if rng.random() < 0.4:  # match the target's color, so that color alone cannot detect the occlusion
        pose = replace(pose, tint=np.clip(np.log(_compute_mean_color(target) / _compute_mean_color(subject)), -1, 1))
    return PastedObject(subject, pose, size, positions, in_front=True, rigid=rng.random() < 0.6)


def make_frame_edge(target: Subject, frame_count: int, rng: np.random.Generator) -> PastedObject:
    """Return the mean-colored area outside the frame, into which the target moves."""
    size = np.full(2, 9.0)
    time = np.arange(frame_count) / (rng.uniform(0.5, 1) * frame_count)
    edge = rng.uniform(0.6, 1.2) * np.cos(np.pi * time) * (0.9 + 0.4 * (time > 0.5))
    positions = (edge + size[0] / 2)[:, None] * _to_unit_vectors(np.array(rng.integers(4) * np.pi / 2))
    return PastedObject(
        _make_solid_rectangle(target.image[::16, ::16].mean((0, 1))),
        Pose.upright(rng),
        size,
        positions,
        in_front=True,
        rigid=True,
    )
