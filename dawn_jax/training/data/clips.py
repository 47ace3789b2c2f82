"""Renders training clips.

A memory learns nothing if the first frame always suffices. So the target's appearance drifts, it has distractors and
occluders, and the written boxes are noisy.
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from jax import ShapeDtypeStruct

from dawn_jax.architecture import Architecture
from dawn_jax.training.data.compositing import Pose, Subject, paste, render_scene
from dawn_jax.training.data.distractors import make_distractor, make_frame_edge, make_group, make_occluder
from dawn_jax.training.data.photometric import change_lighting, degrade
from dawn_jax.training.data.sampler import ClipSampler
from dawn_jax.training.recipe import ClipConfig, Recipe
from jaxtrack.arrays import AnyArray, Floats, Image
from jaxtrack.boxes import centre, from_center

_OCCLUDED_WRITE_PROBABILITY = 0.15  # probability that a fully occluded frame is written to memory
_SAMPLES = np.linspace(0.1, 0.9, 8)  # of a box, along each axis


class Clip(NamedTuple):
    """Frame 0 is centered on the target. Boxes are in pixels of the crop, from its center."""

    crops: AnyArray  # uint8 (frames, S, S, 3)
    boxes: AnyArray  # (frames, 4)
    visible: AnyArray  # (frames,): the target's unoccluded fraction
    write_boxes: AnyArray  # (frames, 4): the noisy boxes that are written to memory
    writes: AnyArray  # bool (frames,): False freezes the memories, as when the target is lost
    is_impostor: AnyArray  # bool (frames,): the crop shows another object, which `boxes` bounds, and `visible` is 0


class RenderedFrame(NamedTuple):
    crop: Image
    box: Floats  # (4,)
    visible: float
    wrong_box: Floats  # (4,): where a tracker could mistake the target to be
    is_impostor: bool = False


def draw_event(rng: np.random.Generator, probability: float) -> bool:
    """A probability of 0 draws no number, so an option that is off does not change the clips of a seed."""
    return probability > 0 and rng.random() < probability


def _select_part(track: list[Subject], rng: np.random.Generator) -> list[Subject]:
    """Replace the target by a part of it, so that the model follows the template's extent and not the whole object."""
    is_photo = track[0] is track[-1]
    fraction = rng.uniform(0.25, 0.7, 2) if is_photo else rng.uniform(0.6, 0.95, 2)
    size = track[0].box[2:] * fraction
    fraction *= np.minimum(2.2 * size.min() / size, 1) if is_photo else 1
    start = rng.random(2) * (1 - fraction)
    if (track[0].box[2:] * fraction).min() < 14:
        return track
    parts = {
        id(subject): Subject(
            subject.image, np.r_[subject.box[:2] + start * subject.box[2:], fraction * subject.box[2:]]
        )
        for subject in track
    }
    return [parts[id(subject)] for subject in track]


def _blend_appearance(track: list[Subject], other: Subject, rng: np.random.Generator) -> list[Subject]:
    """Blend a photo's target gradually into `other`, which simulates a lasting change of appearance."""
    photo = track[0]
    size = np.array(track[0].image.shape[1::-1])
    scale = photo.box[2:] / other.box[2:]
    fit = np.column_stack([np.diag(scale), centre(photo.box) - scale * centre(other.box)])
    other_image = cv2.warpAffine(other.image, fit, size.tolist(), borderMode=cv2.BORDER_REFLECT)
    fractions = np.linspace(0, rng.uniform(0.3, 0.85), len(track))
    return [
        replace(photo, image=cv2.addWeighted(photo.image, 1 - fraction, other_image, fraction, 0))
        for fraction in fractions
    ]


def _sample_framing(architecture: Architecture, clips: ClipConfig, size: Floats, rng: np.random.Generator) -> Floats:
    """(4,): the box of a target of this `size` in a search crop whose position and scale have errors."""
    size = size * np.exp(rng.normal(0, clips.stretch) * np.array([0.5, -0.5]))
    size = (
        size
        * architecture.target_size
        / architecture.context_side(size)
        * np.exp(np.clip(rng.normal(), -2.5, 2.5) * clips.zoom)
    )
    return from_center(rng.uniform(-1, 1, 2) * clips.shift * (1 if rng.random() < 0.75 else 0.3), size)


def _measure_occlusion(occlusion_map: Floats, box: Floats) -> float:
    positions = np.clip(box[:2, None] + box[2:, None] * _SAMPLES, 0, len(occlusion_map) - 1).astype(int)
    return float(occlusion_map[np.ix_(positions[1], positions[0])].mean())


class ClipRenderer:
    """Holds the state of one clip between frames: the target's pose, the background and the pasted objects."""

    def __init__(
        self, sampler: ClipSampler, architecture: Architecture, clips: ClipConfig, rng: np.random.Generator
    ) -> None:
        self._architecture = architecture
        self._clips = clips
        self._rng = rng
        self._size = architecture.search_size + 2 * clips.scene_margin
        self._sampler = sampler
        self._sequence_index = sampler.sample_sequence_index(rng)
        track = sampler.sample_track(self._sequence_index, rng)
        is_photo = all(subject is track[0] for subject in track)
        if rng.random() < clips.part_share * (1 if is_photo else 0.3):
            track = _select_part(track, rng)
        if is_photo and rng.random() < clips.ageing_share:
            track = _blend_appearance(track, sampler.sample_object(rng, outlined=False), rng)
        self.track = track
        self._drift = clips.drift * (rng.uniform(0.4, 1.6) if is_photo else 0.35)
        self._spin = rng.normal(0, 0.25 * clips.drift) if rng.random() < 0.12 else 0.0
        if draw_event(rng, clips.rotation_share):
            self._spin = rng.uniform(-2 * np.pi, 2 * np.pi) / len(track)
        self._pose = Pose.upright(rng, rng.random() < 0.5 * clips.degrade).perturb_pose(rng, clips.drift)
        self._cut_out = rng.random() < clips.cutout_share * (1 if track[0].outline else 0.35 if is_photo else 0)
        # An object that nearly fills its image would otherwise have a uniform background, which is trivial.
        is_small_image = architecture.search_side(track[0].box[2:]) > max(track[0].image.shape)
        self._background = None
        if self._cut_out or (is_small_image and rng.random() < clips.cutout_share):
            self._background = sampler.sample_object(rng, outlined=False)
            self._background_shift = rng.normal(0, architecture.search_size / 2, 2)
        self._objects = [
            make_distractor(sampler, track, self._pose, rng) for _ in range(rng.poisson(clips.distractors))
        ]
        if draw_event(rng, clips.group_share):
            self._objects += make_group(track, self._pose, rng)
        if rng.random() < clips.occlusion_share:
            self._objects.append(make_occluder(sampler, track[0], len(track), rng))
        elif rng.random() < clips.leaving_share:
            self._objects.append(make_frame_edge(track[0], len(track), rng))

    def _to_canvas_coordinates(self, box: Floats) -> Floats:
        return box + np.array([1, 1, 0, 0]) * self._size / 2

    def _render_background(self, subject: Subject, box: Floats) -> Image:
        size = self._size
        side = np.sqrt(box[2:].prod())
        canvas: AnyArray = cv2.BORDER_CONSTANT
        if self._background:
            self._background_shift += self._rng.normal(0, 0.3 * side, 2)
            placed_box = from_center(centre(box) + self._background_shift, self._background.box[2:] * side / 60)
            canvas = render_scene(
                self._background,
                Pose.upright(self._rng),
                self._to_canvas_coordinates(placed_box),
                size,
                cv2.BORDER_REFLECT,
            )
        return (
            canvas
            if self._cut_out
            else render_scene(subject, self._pose, self._to_canvas_coordinates(box), size, canvas)
        )

    def _paste_objects(
        self, in_front: bool, index: int, box: Floats, canvas: Image, occlusion_map: Floats | None
    ) -> list[Floats]:
        """Paste one layer of objects, and return a target-sized box on each that lies in the search range."""
        wrong_boxes = []
        for pasted in (pasted for pasted in self._objects if pasted.in_front == in_front):
            if not pasted.rigid:
                pasted.pose = pasted.pose.perturb_pose(self._rng, 0.6 * self._clips.drift)
            placed_box = pasted.get_box(index, box)
            paste(canvas, pasted.subject, pasted.pose, self._to_canvas_coordinates(placed_box), occlusion_map)
            if np.abs(centre(placed_box)).max() < self._clips.shift:
                wrong_boxes.append(from_center(centre(placed_box), box[2:]))
        return wrong_boxes

    def _sample_outside_box(self, box: Floats) -> Floats:
        heading = self._rng.normal(size=2)
        return from_center(heading / np.abs(heading).max() * (self._size + box[2:]) / 2, box[2:])

    def _render_impostor(self, impostor: Subject) -> RenderedFrame:
        pose = Pose.upright(self._rng, self._rng.random() < 0.5)
        box = _sample_framing(self._architecture, self._clips, pose.get_extent(impostor)[2:], self._rng)
        canvas = render_scene(impostor, pose, self._to_canvas_coordinates(box), self._size)
        return RenderedFrame(canvas, box, 0.0, box, is_impostor=True)

    def render_frame(self, index: int) -> RenderedFrame:
        architecture = self._architecture
        rng = self._rng
        has_impostor = index > 0 and draw_event(rng, self._clips.impostor_share)
        if has_impostor and (impostor := self._sampler.sample_impostor(self._sequence_index, rng)):
            return self._render_impostor(impostor)
        subject = self.track[index]
        shape = self._pose.get_extent(subject)[2:]
        centered = from_center(np.zeros(2), shape * architecture.target_size / architecture.context_side(shape))
        box = _sample_framing(architecture, self._clips, shape, rng) if index else centered
        is_missed = index > 0 and rng.random() < self._clips.missed_share
        canvas = self._render_background(subject, self._sample_outside_box(box) if is_missed else box)
        occlusion_map = np.zeros(canvas.shape[:2], np.float32)
        wrong_boxes = [from_center(rng.uniform(-1, 1, 2) * self._clips.shift, box[2:])]
        wrong_boxes += self._paste_objects(False, index, box, canvas, None if self._cut_out else occlusion_map)
        if self._cut_out and not is_missed:
            paste(canvas, subject, self._pose, self._to_canvas_coordinates(box))
        wrong_boxes += self._paste_objects(True, index, box, canvas, occlusion_map)
        wrong_box = wrong_boxes[rng.integers(len(wrong_boxes))]
        self._pose = self._pose.perturb_pose(rng, self._drift, self._spin)
        visible = 0.0 if is_missed else 1 - _measure_occlusion(occlusion_map, self._to_canvas_coordinates(box))
        return RenderedFrame(canvas, box, visible, wrong_box)


def make_clip(sampler: ClipSampler, architecture: Architecture, clips: ClipConfig, rng: np.random.Generator) -> Clip:
    renderer = ClipRenderer(sampler, architecture, clips, rng)
    frames = map(renderer.render_frame, range(len(renderer.track)))
    crops, boxes, visible, wrong_boxes, is_impostor = map(np.array, zip(*frames))
    boxes = boxes.astype(np.float32)
    write_boxes = jitter_boxes(boxes, wrong_boxes.astype(np.float32), clips, rng)
    writes = rng.random(len(boxes)) < _OCCLUDED_WRITE_PROBABILITY + visible
    if clips.degrade:
        degrade(crops, rng, clips.degrade)
    if draw_event(rng, clips.lighting_share):
        change_lighting(crops, rng)
    return Clip(crops, boxes, visible.astype(np.float32), write_boxes, writes, is_impostor)


def get_batch_shapes(recipe: Recipe) -> Clip:
    """Return the shapes and dtypes of one step's clips."""
    frames = (recipe.batch, recipe.clips.frames + 1)
    side = recipe.scene_size
    boxes = ShapeDtypeStruct((*frames, 4), np.float32)
    return Clip(
        crops=ShapeDtypeStruct((*frames, side, side, 3), np.uint8),
        boxes=boxes,
        visible=ShapeDtypeStruct(frames, np.float32),
        write_boxes=boxes,
        writes=ShapeDtypeStruct(frames, bool),
        is_impostor=ShapeDtypeStruct(frames, bool),
    )


def mirror_clip(clip: Clip) -> Clip:
    def flip_boxes(boxes: AnyArray) -> AnyArray:
        return from_center(centre(boxes) * np.array([-1, 1], np.float32), boxes[:, 2:])

    crops = cv2.flip(np.reshape(clip.crops, (-1, *clip.crops.shape[2:])), 1).reshape(clip.crops.shape)
    return clip._replace(crops=crops, boxes=flip_boxes(clip.boxes), write_boxes=flip_boxes(clip.write_boxes))


def jitter_boxes(boxes: Floats, wrong_boxes: Floats, clips: ClipConfig, rng: np.random.Generator) -> Floats:
    # Tracking errors are correlated over time, so most of the noise is common to the whole clip.
    noise = 0.8 * rng.normal(size=4) + 0.6 * rng.normal(size=boxes.shape)
    chosen = np.where(rng.random((len(boxes), 1)) < clips.wrong_write_share, wrong_boxes, boxes)
    sizes = chosen[:, 2:] * np.exp(noise[:, 2:] * clips.write_zoom)
    jittered = from_center(centre(chosen) + noise[:, :2] * clips.write_shift, sizes)
    jittered[0] = boxes[0]
    return jittered.astype(np.float32)
