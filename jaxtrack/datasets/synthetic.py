"""Seeded synthetic sequences, with occluders, distractors, motion blur and appearance change."""

from collections.abc import Sequence as Many
from pathlib import Path

import cv2
import numpy as np

from jaxtrack.arrays import Floats, Image
from jaxtrack.boxes import get_enclosing_box
from jaxtrack.datasets.records import Sequence
from jaxtrack.errors import make_unknown_name_error
from jaxtrack.media.images import InMemoryFrames
from jaxtrack.storage.files import check_no_overwrite, write_atomically, write_text

KINDS = ("occlusion", "look-alikes", "blur", "change", "out-of-view", "crowd")
_SIZE = np.array([320, 240])
_SPRITE_SIZE = 96
_ABSENT_COVERAGE = 0.85  # the target is labeled absent from this fraction of occlusion up


def _make_texture(rng: np.random.Generator, width: int, height: int, mark_count: int, mark_size: int) -> Image:
    base = rng.uniform(60, 190, 3)
    image = np.zeros((height, width, 3)) + base
    for grid_size, strength in [(3, 28), (9, 14), (27, 7)]:
        image += cv2.resize(
            rng.normal(0, strength, (grid_size, grid_size, 3)), (width, height), interpolation=cv2.INTER_CUBIC
        )
    image = np.clip(image, 0, 255).astype(np.uint8)
    for _ in range(mark_count):
        points = rng.random(2) * [width, height] + rng.normal(0, mark_size, (rng.integers(3, 6), 2))
        color = np.clip(base + rng.normal(0, 55) + rng.normal(0, 35, 3), 0, 255)
        cv2.fillConvexPoly(image, cv2.convexHull(points.astype(np.int32)), color.tolist(), cv2.LINE_AA)
    return image


def _make_outline(rng: np.random.Generator) -> Floats:
    """(points, 2): a blob of radius about 1."""
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    radius = 0.88 + np.sum([0.12 / lobes * np.sin(lobes * angles + rng.uniform(0, 7)) for lobes in (2, 3, 5)], axis=0)
    return radius[:, None] * np.stack([np.cos(angles), np.sin(angles)], -1)


def _sample_smooth_path(rng: np.random.Generator, frame_count: int, period: float) -> Floats:
    """(frames, 2), smooth, within [-1, 1]."""
    phases = np.arange(frame_count)[:, None, None] * 2 * np.pi / (period * rng.uniform(0.6, 1.6, (2, 2))) + rng.uniform(
        0, 7, (2, 2)
    )
    return np.sin(phases).mean(-1)


def _draw(
    canvas: Image, texture: Image, outline: Floats, position: Floats, radii: Floats, angle: float = 0
) -> tuple[Floats, Floats]:
    """Draw a textured shape on `canvas`, and return its opacity (H, W) and its box."""
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * radii
    points = outline @ linear.T + position
    to_canvas = np.column_stack([linear * 2 / _SPRITE_SIZE, position - linear.sum(1)])
    mask = np.zeros(canvas.shape[:2], np.uint8)
    cv2.fillPoly(mask, [np.round((points - 0.5) * 16).astype(np.int32)], [255], cv2.LINE_AA, shift=4)
    opacity = mask / np.float32(255)
    sprite = cv2.warpAffine(texture, to_canvas, _SIZE.tolist(), borderMode=cv2.BORDER_REFLECT)
    canvas[:] = cv2.blendLinear(sprite, canvas, opacity, 1 - opacity)
    return opacity, get_enclosing_box(points)


def _apply_motion_blur(image: Image, motion: Floats) -> Image:
    shifts = (np.array([[1, 0, dx], [0, 1, dy]], np.float32) for dx, dy in np.linspace(-0.5, 0.5, 7)[:, None] * motion)
    moved = [cv2.warpAffine(image, shift, _SIZE.tolist(), borderMode=cv2.BORDER_REFLECT) for shift in shifts]
    return np.asarray(np.mean(moved, axis=0, dtype=np.float32), np.uint8)


def generate_sequence(sequence_index: int, seed: int = 0, frame_count: int = 120, kinds: Many[str] = KINDS) -> Sequence:
    """Return sequence `sequence_index` of the dataset with this `seed`. Successive indices cycle through `kinds`."""
    rng = np.random.default_rng([seed, sequence_index])
    kind = kinds[sequence_index % len(kinds)]
    background = _make_texture(rng, 480, 360, 130, 13)
    outline = _make_outline(rng)
    first, later, panel, *variations = (_make_texture(rng, _SPRITE_SIZE, _SPRITE_SIZE, 14, 13) for _ in range(6))
    time = np.linspace(0, 1, frame_count)
    radii = rng.uniform(19, 28, 2)
    period = {"occlusion": 420, "blur": 45}.get(kind, 150)
    positions = _SIZE / 2 + _sample_smooth_path(rng, frame_count, period) * (_SIZE / 2 - 55)
    camera = (80, 60) + _sample_smooth_path(rng, frame_count, 30 if kind == "blur" else 200) * 45
    zoom, spin = np.exp(_sample_smooth_path(rng, frame_count, 220) * [0.2, 0.5 if kind == "change" else 0.2]).T
    appearance_change = time * {"change": 0.9, "look-alikes": 0.4, "crowd": 0.6}.get(kind, 0.2)
    bearings = rng.uniform(0, 2 * np.pi, 4)
    heading = np.stack([np.cos(bearings), np.sin(bearings)], -1)
    crossings = rng.uniform(0.25, 0.8, 3)
    if kind == "out-of-view":  # the target leaves by one side, and later returns
        exit_progress = np.clip(2 - np.abs(time - 0.5) * 5, 0, 1)
        positions[:, 0] += exit_progress * (
            _SIZE[0] / 2 + rng.choice([-1, 1]) * (_SIZE[0] / 2 + 1.7 * radii[0]) - positions[:, 0]
        )
    if kind == "crowd":  # camera shake, so that the target is not always nearest to its last position
        shakes = rng.uniform(-0.9, 0.9, (frame_count, 2))[np.arange(frame_count) // 4] * radii
        positions = _SIZE / 2 + (positions - _SIZE / 2) / 2 + shakes
        camera = camera - shakes / 2

    images = []
    boxes = []
    for index in range(frame_count):
        position = positions[index]
        size = radii * zoom[index] / zoom[0]
        canvas = cv2.getRectSubPix(background, _SIZE.tolist(), (camera[index] + _SIZE / 2).tolist())
        if kind == "look-alikes":  # each distractor passes the target once
            for variation, direction, crossing_time in zip(variations, heading, crossings):
                passing = (time[index] - crossing_time) * 300 * direction + 1.3 * radii * direction[::-1] * [1, -1]
                _draw(canvas, cv2.addWeighted(first, 0.7, variation, 0.3, 0), outline, position + passing, size)
        if kind == "crowd":  # distractors with the target's first appearance circle it
            for distractor_index, variation in enumerate(variations[:2]):
                bearing = bearings[0] + np.pi * distractor_index + 5 * time[index]
                offset = 2.1 * size * [np.cos(bearing), np.sin(bearing)]
                _draw(canvas, cv2.addWeighted(first, 0.75, variation, 0.25, 0), outline, position + offset, size)
        texture = cv2.addWeighted(first, 1 - appearance_change[index], later, appearance_change[index], 0)
        target, box = _draw(canvas, texture, outline, position, size, 2 * np.log(spin[index] / spin[0]))
        if kind == "occlusion":  # the occluder slows down while it covers the target
            progress = 2 * time[index] - 1
            cover, _ = _draw(
                canvas,
                panel,
                outline[::-1] * [1, -1],
                position + heading[3] * 170 * (0.35 * progress + 2 * progress**3),
                1.6 * size,
            )
            box = box if (cover * target).sum() < _ABSENT_COVERAGE * target.sum() else np.full(4, np.nan)
        if kind == "out-of-view" and target.sum() < (1 - _ABSENT_COVERAGE) * box[2:].prod() * np.pi / 4:
            box = np.full(4, np.nan)
        if kind == "blur" and index:
            canvas = _apply_motion_blur(canvas, 1.5 * (camera[index] - camera[index - 1]))
        images.append(cv2.add(canvas, rng.integers(0, 6, canvas.shape, np.uint8)))
        boxes.append(box)
    return Sequence(f"{kind}-{sequence_index}", np.round(boxes, 2), InMemoryFrames(images), attributes=(kind,))


def write_synthetic_dataset(
    directory: Path,
    count: int,
    seed: int = 0,
    frame_count: int = 120,
    kinds: Many[str] = KINDS,
    overwrite: bool = False,
) -> None:
    """Write `count` sequences in the layout for users' own data. Raises InputError for an unknown kind."""
    if unknown_kinds := [kind for kind in kinds if kind not in KINDS]:
        raise make_unknown_name_error("kind of sequence", unknown_kinds[0], KINDS)
    check_no_overwrite(
        directory,
        (f"{kinds[sequence_index % len(kinds)]}-{sequence_index}" for sequence_index in range(count) if not overwrite),
    )
    for sequence_index in range(count):
        sequence = generate_sequence(sequence_index, seed, frame_count, kinds)
        sequence_directory = directory / sequence.name
        for index in range(frame_count):
            with write_atomically(sequence_directory / "frames" / f"{index:05d}.jpg") as temporary_path:
                temporary_path.write_bytes(cv2.imencode(".jpg", sequence.images.read(index)[..., ::-1])[1].tobytes())
        write_text(sequence_directory / "attributes.txt", "\n".join(sequence.attributes) + "\n")
        write_text(
            sequence_directory / "groundtruth.txt",
            "".join(",".join(f"{value:g}" for value in box) + "\n" for box in sequence.boxes),
        )
