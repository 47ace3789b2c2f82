"""The interface of a video's frames."""

from collections.abc import Hashable
from typing import Protocol

from jaxtrack.arrays import Image


class FrameSource(Protocol):
    """The images of one video, decoded on demand."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""

    @property
    def video(self) -> Hashable:
        """Equal for all that show the same video, or a part of it."""

    @property
    def first(self) -> int:
        """Which frame of that video is frame 0 here."""

    def __len__(self) -> int: ...

    def read(self, index: int) -> Image:
        """Safe to call from several threads."""

    def encoded(self, index: int) -> bytes:
        """The frame as an image file."""

    def compute_fingerprint(self) -> str:
        """Changes when the images do."""
