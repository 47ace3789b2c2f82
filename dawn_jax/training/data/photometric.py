"""Photometric augmentation: color, contrast, lighting, motion blur, low resolution and noise."""

import cv2
import numpy as np

from jaxtrack.arrays import Image


def _apply_motion_blur(image: Image, rng: np.random.Generator) -> Image:
    half_length = rng.uniform(1.5, 9)
    angle = rng.uniform(0, np.pi)
    offsets = np.linspace(-half_length, half_length, 19)
    kernel = np.zeros((19, 19), np.float32)
    np.add.at(
        kernel,
        (np.round(9 + offsets * np.sin(angle)).astype(int), np.round(9 + offsets * np.cos(angle)).astype(int)),
        1,
    )
    return cv2.filter2D(image, -1, kernel[np.ix_(kernel.any(1), kernel.any(0))] / kernel.sum())


def degrade(crops: Image, rng: np.random.Generator, strength: float) -> None:
    """Augment a clip's crops (frames, S, S, 3) in place."""

    def draw_event(probability: float) -> bool:
        return rng.random() < probability * strength

    size = crops.shape[1]
    is_gray = draw_event(0.18)
    is_low_resolution = draw_event(0.45)
    is_blurred = draw_event(0.25)
    is_noisy = draw_event(0.2)
    resolution = np.exp(rng.uniform(np.log(0.22), np.log(0.9)))
    color_matrix = np.eye(3)[rng.permutation(3) if draw_event(0.15) else slice(None)]
    saturation = 0 if is_gray else np.exp(rng.normal(-0.1, 0.25) * strength)
    color_matrix = saturation * color_matrix + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    contrast = rng.normal(-0.1, 0.2) * strength
    brightness = rng.normal(0, 12) * strength
    for index, image in enumerate(crops):
        contrast += rng.normal(0, 0.06) * strength
        image = cv2.transform(
            image, np.column_stack([np.exp(contrast) * color_matrix, np.full(3, brightness - 60 * contrast)])
        )
        if is_blurred and rng.random() < (0.6 if index else 0.2):
            image = _apply_motion_blur(image, rng)
        if is_low_resolution:
            image = cv2.resize(image, [int(size * resolution * rng.uniform(0.9, 1.1))] * 2)
        if is_noisy:
            noise = rng.integers(0, 13, (*image.shape[:2], 1), np.uint8).repeat(3, -1)
            image = cv2.addWeighted(image, 1, noise, 1, -6)
        crops[index] = cv2.resize(image, (size, size))


def change_lighting(crops: Image, rng: np.random.Generator) -> None:
    """Apply a new gain, gamma and color cast from a random frame on, in place, for one frame or for several."""
    start = rng.integers(1, len(crops))
    gains = np.exp(rng.normal(0, 0.55) + rng.normal(0, 0.12, 3))
    levels = 255 * gains * np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.3))
    lookup_table = np.clip(levels, 0, 255).astype(np.uint8)[None]
    for image in crops[start : start + rng.integers(1, len(crops))]:
        cv2.LUT(image, lookup_table, dst=image)
