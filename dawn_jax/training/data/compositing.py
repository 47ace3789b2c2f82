"""Composites objects from photos and frames into a crop, with an affine and an elastic deformation."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from jaxtrack.arrays import Floats, Image
from jaxtrack.boxes import centre, get_enclosing_box

_GRID = 8  # the warp is computed every so many pixels, and interpolated
_WAVES = 5
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
# The assumed outline of an object that has only a box.
_SUPERELLIPSE = np.stack([np.sign(part) * np.abs(part) ** 0.7 for part in (np.cos(_ANGLES), np.sin(_ANGLES))], -1) / 2


@dataclass(frozen=True)
class Subject:
    image: Image
    box: Floats  # (4,)
    outline: tuple[Floats, ...] = ()

    @cached_property
    def polygons(self) -> tuple[Floats, ...]:
        return self.outline or (centre(self.box) + _SUPERELLIPSE * self.box[2:],)

    @cached_property
    def landmarks(self) -> Floats:
        """(points, 2), from the center: the outline's extreme points, which bound it in any pose."""
        points = np.concatenate(self.polygons) - centre(self.box)
        return points[np.argmax(points @ _SUPERELLIPSE.T, axis=0)]

    @cached_property
    def with_alpha(self) -> Image:
        """(H, W, 4): opaque on the object."""
        alpha = np.zeros(self.image.shape[:2], np.uint8)
        for polygon in self.polygons:
            cv2.fillPoly(alpha, [np.round(polygon - 0.5).astype(np.int32)], [255])
        softness = 3 if self.outline else 3 + int(self.box[2:].min() / 12) // 2 * 2
        return cv2.merge([*cv2.split(self.image), cv2.blur(alpha, (softness, softness))])


@dataclass(frozen=True)
class Pose:
    """A subject's geometric and color transformation. `perturb_pose` takes one step of its random walk."""

    flipped: bool
    waves: Floats  # (waves, 3): frequencies along x and y, in radians per box side, and a phase
    amplitudes: Floats  # (waves, 2): how far each wave displaces the subject, in box sides
    angle: float = 0.0
    stretch: float = 0.0  # log aspect ratio
    shear: float = 0.0
    tint: Floats | float = 0.0  # (3,): log gains

    @staticmethod
    def upright(rng: np.random.Generator, flipped: bool = False) -> "Pose":
        return Pose(flipped, rng.normal(0, [2.5, 2.5, 10], (_WAVES, 3)), np.zeros((_WAVES, 2)))

    def perturb_pose(self, rng: np.random.Generator, strength: float, spin: float = 0.0) -> "Pose":
        return replace(
            self,
            amplitudes=0.85 * self.amplitudes + rng.normal(0, 0.016 * strength, self.amplitudes.shape),
            angle=self.angle + spin + rng.normal(0, 0.07 * strength),
            stretch=0.9 * self.stretch + rng.normal(0, 0.09 * strength),
            shear=0.9 * self.shear + rng.normal(0, 0.05 * strength),
            tint=0.9 * self.tint + strength * (rng.normal(0, 0.1) + rng.normal(0, 0.025, 3)),
        )

    @cached_property
    def matrix(self) -> Floats:
        cos = np.cos(self.angle)
        sin = np.sin(self.angle)
        x_scale = np.exp(self.stretch / 2)
        mirror = -1 if self.flipped else 1
        return np.array([[cos, -sin], [sin, cos]]) @ np.array([[mirror * x_scale, self.shear], [0, 1 / x_scale]])

    def get_displacement(self, offsets: Floats, size: Floats) -> Floats:
        """(..., 2) from the subject's center -> (..., 2), both in its pixels."""
        phases = offsets.reshape(-1, 2) @ (self.waves[:, :2] / size).T + self.waves[:, 2]
        return (np.sin(phases, dtype=np.float32) @ (self.amplitudes * size)).reshape(offsets.shape)

    def get_extent(self, subject: Subject) -> Floats:
        """(4,): the posed subject's box, in its pixels from its center."""
        target_points = points = subject.landmarks
        for _ in range(3):  # fixed-point iteration, because rendering uses the inverse map
            points = target_points - self.get_displacement(points, subject.box[2:])
        return get_enclosing_box(points @ self.matrix.T)


def _compute_source_map(subject: Subject, pose: Pose, box: Floats, corner: Floats, shape: Floats) -> Floats:
    """float32 (H, W, 2): the source position of each pixel in a region of the canvas, when the subject fills `box`."""
    extent = pose.get_extent(subject)
    columns, rows = (corner[axis] + (np.arange(-1, shape[axis] // _GRID + 2) + 0.5) * _GRID for axis in (0, 1))
    grid = np.stack(np.meshgrid(columns, rows), -1)
    offsets = ((grid - box[:2]) * (extent[2:] / box[2:]) + extent[:2]) @ np.linalg.inv(pose.matrix).T
    coarse = centre(subject.box) - 0.5 + offsets + pose.get_displacement(offsets, subject.box[2:])
    fine = cv2.resize(coarse.astype(np.float32), None, fx=_GRID, fy=_GRID)
    return fine[_GRID : _GRID + shape[1], _GRID : _GRID + shape[0]]


def _apply_tint(image: Image, pose: Pose) -> Image:
    gains = np.append(np.exp(pose.tint + np.zeros(3)), 1)
    return cv2.transform(image, np.diag(gains[: image.shape[2]]))


def render_scene(
    subject: Subject, pose: Pose, box: Floats, size: int, border_fill: Image | int = cv2.BORDER_CONSTANT
) -> Image:
    """Return a crop of the subject's whole image, in which the subject fills `box`.

    `border_fill` is another crop or an OpenCV border mode, for positions outside the image. The default is the mean
    color.
    """
    source_map = _compute_source_map(subject, pose, box, np.zeros(2), np.array([size, size]))
    canvas, border = (None, border_fill) if isinstance(border_fill, int) else (border_fill, cv2.BORDER_TRANSPARENT)
    fill = cv2.mean(subject.image[::16, ::16])
    return _apply_tint(cv2.remap(subject.image, source_map, None, cv2.INTER_LINEAR, canvas, border, fill), pose)  # type: ignore[call-overload]


def paste(canvas: Image, subject: Subject, pose: Pose, box: Floats, occlusion_map: Floats | None = None) -> None:
    """Draw the subject alone so that it fills `box`, and add its opacity to `occlusion_map`, float32 (H, W)."""
    corner = np.clip(box[:2] - 4, 0, len(canvas)).astype(int)
    shape = np.clip(box[:2] + box[2:] + 4, 0, len(canvas)).astype(int) - corner
    if shape.min() <= 0:
        return
    source_map = _compute_source_map(subject, pose, box, corner, shape)
    sprite = _apply_tint(cv2.remap(subject.with_alpha, source_map, None, cv2.INTER_LINEAR), pose)  # type: ignore[call-overload]
    opacity = sprite[..., 3] * np.float32(1 / 255)
    region = np.s_[corner[1] : corner[1] + shape[1], corner[0] : corner[0] + shape[0]]
    canvas[region] = cv2.blendLinear(cv2.cvtColor(sprite, cv2.COLOR_RGBA2RGB), canvas[region], opacity, 1 - opacity)
    if occlusion_map is not None:
        occlusion_map[region] = occlusion_map[region].clip(min=opacity)
