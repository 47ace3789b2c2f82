"""Draws boxes, text, diagnostics and a coordinate grid."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np

from jaxtrack.arrays import Floats, Image
from jaxtrack.boxes import has_area

TRACK_COLORS = [(255, 196, 0), (0, 170, 255), (255, 90, 220), (0, 230, 200), (170, 130, 255), (255, 130, 40)]
GROUND_TRUTH_COLOR = (60, 220, 60)
_LOST_COLOR = (255, 50, 50)


class Mark(NamedTuple):
    """One target on one frame."""

    label: str
    color_index: int
    box: Floats  # (4,)
    confidence: float
    lost: bool
    diagnostics: Mapping[str, Floats] | None = None


def _get_drawing_scale(image: Image) -> float:
    """Return the factor by which lines and text grow with the frame."""
    return max(1.0, min(image.shape[:2]) / 400)


def _draw_text(image: Image, text: str, x: float, y: float, color: Sequence[int]) -> None:
    scale = _get_drawing_scale(image)
    (width, height), baseline = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.4 * scale, round(scale))
    left = int(np.clip(x, 0, max(image.shape[1] - width, 0)))
    top = int(np.clip(y - height - baseline, 0, max(image.shape[0] - height - baseline, 0)))
    image[top : top + height + baseline, left : left + width] //= 3
    cv2.putText(
        image, text, (left, top + height), cv2.FONT_HERSHEY_SIMPLEX, 0.4 * scale, color, round(scale), cv2.LINE_AA
    )


def draw_box(image: Image, box: Floats, color: Sequence[int], label: str = "", thickness: int = 2) -> None:
    if has_area(box):
        x, y, w, h = np.clip(box, -1e5, 1e5)
        cv2.rectangle(
            image,
            (round(x), round(y)),
            (round(x + w) - 1, round(y + h) - 1),
            color,
            round(thickness * _get_drawing_scale(image)),
        )
        if label:
            _draw_text(image, label, x, y - 2, color)


def draw_mark(image: Image, mark: Mark) -> None:
    color = _LOST_COLOR if mark.lost else TRACK_COLORS[mark.color_index % len(TRACK_COLORS)]
    draw_box(image, mark.box, color, f"{mark.label} {mark.confidence:.2f}" + (" lost" if mark.lost else ""))


def _render_attention(image: Image, region: Floats, attention: Floats, side: int) -> Image:
    """Return the search region shaded by attention, as in DAWN's Figure 9."""
    zoom = side / region[2]
    transform = np.array([[zoom, 0, -zoom * region[0]], [0, zoom, -zoom * region[1]]], np.float32)
    weights = cv2.resize(cv2.GaussianBlur(attention, (0, 0), 2), (side, side))  # each weight covers a window
    brightness = 0.35 + 0.65 * np.sqrt(weights / max(weights.max(), 1e-9))
    return (cv2.warpAffine(image, transform, (side, side)) * brightness[..., None]).astype(np.uint8)


def _render_tile(image: Image, diagnostics: Mapping[str, Floats], name: str, side: int) -> Image:
    values = diagnostics[name]
    if name == "attention" and "region" in diagnostics and has_area(diagnostics["region"]):
        return _render_attention(image, diagnostics["region"], values, side)
    if values.ndim == 2:
        heat = (255 * np.clip(values / max(values.max(), 1e-9), 0, 1)).astype(np.uint8)
        return cv2.applyColorMap(cv2.resize(heat, (side, side)), cv2.COLORMAP_VIRIDIS)[..., ::-1]
    bars = values[np.arange(side) * len(values) // side] > np.linspace(1, 0, side)[:, None]
    return np.where(bars[..., None], TRACK_COLORS[0], 30).astype(np.uint8)


def draw_diagnostics(panel: Image, image: Image, marks: Sequence[Mark]) -> None:
    """Fill `panel` with a tile for each map and vector of `marks`. `image` is the frame that they refer to."""
    tiles = [
        (mark.label, mark.diagnostics, name)
        for mark in marks
        if mark.diagnostics
        for name, values in mark.diagnostics.items()
        if name != "region" and values.ndim in (1, 2)
    ]
    height, width = panel.shape[:2]
    columns = next(columns for columns in count(1) if -(-len(tiles) // columns) * (width // columns) <= height)
    pitch = width // columns
    for index, (label, diagnostics, name) in enumerate(tiles if pitch > 8 else []):
        top, left = (pitch * position for position in divmod(index, columns))
        tile = np.ascontiguousarray(_render_tile(image, diagnostics, name, pitch - 2))
        _draw_text(tile, f"{label} {name}" if len(marks) > 1 else name, 0, 0, (255, 255, 255))
        panel[top : top + pitch - 2, left + 2 : left + pitch] = tile


def draw_grid(image: Image) -> Image:
    """Return a copy of `image` with labeled lines at round coordinates."""
    step = next(step for step in (10, 20, 50, 100, 200, 500, 1000) if step >= 34 * _get_drawing_scale(image))
    gridded = image.copy()
    gridded[::step] = (255, 255, 0)
    gridded[:, ::step] = (255, 255, 0)
    gridded = cv2.addWeighted(gridded, 0.6, image, 0.4, 0)
    for x in range(0, image.shape[1] - step // 2, step):
        _draw_text(gridded, str(x), x + 1, 0, (255, 255, 0))
    for y in range(step, image.shape[0], step):
        _draw_text(gridded, str(y), 0, y, (255, 255, 0))
    return gridded
