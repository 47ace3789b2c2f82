"""NanoTrack v3 (Honglin Chu), from its two ONNX files, with its authors' settings."""

import cv2
import numpy as np

from jaxtrack.arrays import Floats, Image
from jaxtrack.boxes import centre, from_center

_TEMPLATE_SIZE = 127
_SEARCH_SIZE = 255
_GRID_SIZE = 15
_STRIDE = 16
_VERSION_3_CHANNELS = 96
_WINDOW_INFLUENCE = 0.455
_SHAPE_PENALTY = 0.138
_SIZE_RATE = 0.348
_MIN_SIDE = 10


def is_version_3(backbone: str) -> bool:
    network = cv2.dnn.readNet(backbone)
    network.setInput(np.zeros((1, 3, _SEARCH_SIZE, _SEARCH_SIZE), np.float32))
    return network.forward().shape[1] == _VERSION_3_CHANNELS


def _get_context_side(size: Floats) -> Floats:
    """(..., 2) -> (...)."""
    return np.sqrt((size + size.sum(-1, keepdims=True) / 2).prod(-1))


class NanoTrackV3:
    def __init__(self, backbone: str, head: str) -> None:
        # One network for each input size, because OpenCV allocates again whenever the size changes.
        self._backbones = {size: cv2.dnn.readNet(backbone) for size in (_TEMPLATE_SIZE, _SEARCH_SIZE)}
        self._head = cv2.dnn.readNet(head)
        offsets = (np.arange(_GRID_SIZE) - _GRID_SIZE // 2) * _STRIDE
        self._positions = np.stack(np.meshgrid(offsets, offsets), -1).reshape(-1, 2)
        self._window = np.outer(np.hanning(_GRID_SIZE), np.hanning(_GRID_SIZE)).ravel()

    def _embed(self, image: Image, side: Floats, size: int) -> Floats:
        length = round(float(side))
        left, top = np.floor(self._center - (length + 1) / 2 + 0.5)
        translation = np.array([[1, 0, -left], [0, 1, -top]])
        patch = cv2.warpAffine(image, translation, (length, length), flags=cv2.INTER_NEAREST, borderValue=self._fill)
        self._backbones[size].setInput(cv2.dnn.blobFromImage(cv2.resize(patch, (size, size)), swapRB=True))
        return self._backbones[size].forward().copy()

    def init(self, image: Image, box: Floats) -> None:
        self._center = centre(box) - 0.5
        self._size = box[2:]
        self._fill = cv2.mean(image)
        self._template = self._embed(image, _get_context_side(self._size), _TEMPLATE_SIZE)

    def update(self, image: Image) -> tuple[Floats, float]:
        zoom = _get_context_side(self._size) / _TEMPLATE_SIZE
        self._head.setInput(self._template, "input1")
        self._head.setInput(self._embed(image, zoom * _SEARCH_SIZE, _SEARCH_SIZE), "input2")
        logits, edges = (output.reshape(output.shape[1], -1).T for output in self._head.forward(["output1", "output2"]))
        scores = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))
        sizes = (edges[:, :2] + edges[:, 2:]).clip(min=1e-3) * zoom
        shifts = (self._positions + (edges[:, 2:] - edges[:, :2]) / 2) * zoom
        growth = _get_context_side(sizes) / _get_context_side(self._size)
        stretch = sizes[:, 0] / sizes[:, 1] * self._size[1] / self._size[0]
        change = np.maximum(growth, 1 / growth) * np.maximum(stretch, 1 / stretch)
        penalized = scores * np.exp(-_SHAPE_PENALTY * (change - 1))
        best = np.argmax((1 - _WINDOW_INFLUENCE) * penalized + _WINDOW_INFLUENCE * self._window)
        frame_size = image.shape[1::-1]
        self._center = np.clip(self._center + shifts[best], 0, frame_size)
        size = self._size + _SIZE_RATE * penalized[best] * (sizes[best] - self._size)
        self._size = size.clip(max=frame_size).clip(min=_MIN_SIDE)
        return from_center(self._center, self._size), scores[best]
