"""Frame sources that are image files, arrays, or a slice of another source."""

import hashlib
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image

from jaxtrack.arrays import Image
from jaxtrack.errors import InputError
from jaxtrack.media.numbering import order_frame_paths
from jaxtrack.media.source import FrameSource
from jaxtrack.runtime.limits import MAX_FRAME_SIDE, check_frame_size
from jaxtrack.storage.files import hash_file, list_files

_ORIENTATION_TAG = 0x0112
_COMPRESSED_SUFFIXES = {".jpeg", ".jpg", ".png", ".webp"}
IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def _decode_any_depth(data: bytes, source: object, apply_exif: bool) -> Image:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | (0 if apply_exif else cv2.IMREAD_IGNORE_ORIENTATION)
    is_truncated_png = data.startswith(b"\x89PNG") and data.rfind(b"IEND") < 0  # libpng would print an error of its own
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data and not is_truncated_png else None
    if image is None:
        raise InputError(f"{source}: not an image, or truncated")
    return image


def decode(
    data: bytes, source: object, apply_exif: bool = True, value_range: tuple[float, float] | None = None
) -> Image:
    """Decode an image file's bytes to uint8 RGB.

    Args:
        data: The file's content.
        source: Its name in error messages.
        apply_exif: Whether to apply the EXIF orientation, as viewers do.
        value_range: The values that become 0 and 255 if the image has over 8 bits. By default, its own extremes.

    Raises:
        InputError: `data` is not an image, or is truncated, which `cv2.imread` would accept.
    """
    image = _decode_any_depth(data, source, apply_exif)
    if image.dtype == np.uint8:
        return image
    low, high = value_range or (float(image.min()), float(image.max()))
    return np.rint((image.astype(np.float32) - low) * (255 / (high - low or 1))).astype(np.uint8)


def _read_header_size(data: bytes, source: object, apply_exif: bool) -> tuple[int, int] | None:
    """Return an image's upright size without decoding it, or None if `decode` will reject it."""
    try:
        image = PIL.Image.open(BytesIO(data))
        is_transposed = apply_exif and "exif" in image.info and image.getexif().get(_ORIENTATION_TAG, 1) > 4
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{source}: each side must be in [1, {MAX_FRAME_SIDE}] pixels") from None
    except (OSError, SyntaxError, TypeError, ValueError):
        return None
    check_frame_size(image.size, source)
    return image.size[::-1] if is_transposed else image.size


def encode(image: Image) -> bytes:
    """Encode an RGB image as PNG."""
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def pad_image(image: Image, size: tuple[int, int]) -> Image:
    """Return `image` at the top left of a frame of `size`, with its edges repeated, so that no coordinate changes."""
    if image.shape[1::-1] == size:
        return image
    image = image[: size[1], : size[0]]
    return cv2.copyMakeBorder(image, 0, size[1] - image.shape[0], 0, size[0] - image.shape[1], cv2.BORDER_REPLICATE)


class _Summary(NamedTuple):
    """What one pass over the files of a video finds."""

    size: tuple[int, int]  # the largest width and height
    value_range: tuple[float, float] | None  # for over 8 bits, so that all frames are scaled alike
    checksum: int


class EncodedImages(ABC):
    """Frames that are each stored as an image file's bytes."""

    first = 0
    apply_exif = True

    @property
    def video(self) -> Hashable:
        return self

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encoded(self, index: int) -> bytes: ...

    @abstractmethod
    def describe(self, index: int) -> object:
        """Return the name of this frame in error messages."""

    @cached_property
    def _summary(self) -> _Summary:
        sizes = set()
        checksum = 0
        with warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning):
            for index in range(len(self)):
                data = self.encoded(index)
                sizes.add(_read_header_size(data, self.describe(index), self.apply_exif))
                checksum = zlib.crc32(data, checksum)
        images = (
            _decode_any_depth(self.encoded(index), self.describe(index), self.apply_exif) for index in range(len(self))
        )
        first = next(images)
        sizes.discard(None)
        # A TIFF's header does not give its upright size, so the headers count only if they differ.
        width, height = np.max([first.shape[1::-1], *(sizes if len(sizes) > 1 else ())], axis=0).tolist()
        if first.dtype == np.uint8:
            return _Summary((width, height), None, checksum)
        minima, maxima = zip(*((image.min(), image.max()) for image in chain([first], images)))
        return _Summary((width, height), (float(min(minima)), float(max(maxima))), checksum)

    @property
    def size(self) -> tuple[int, int]:
        return self._summary.size

    @property
    def checksum(self) -> int:
        return self._summary.checksum

    def read(self, index: int) -> Image:
        size, value_range, _ = self._summary
        return pad_image(decode(self.encoded(index), self.describe(index), self.apply_exif, value_range), size)


class TiffPages(EncodedImages):
    """The pages of one TIFF file, as microscopes and thermal cameras write them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._page_count = cv2.imcount(str(path))
        if not self._page_count:
            raise InputError(f"{path}: not an image, or truncated")

    def __len__(self) -> int:
        return self._page_count

    def encoded(self, index: int) -> bytes:
        is_read, pages = cv2.imreadmulti(str(self.path), index, 1, flags=cv2.IMREAD_UNCHANGED)
        return cv2.imencode(".tiff", pages[0])[1].tobytes() if is_read else b""

    def describe(self, index: int) -> str:
        return f"{self.path}, page {index}"

    def compute_fingerprint(self) -> str:
        return hash_file(self.path)


class ImageFiles(EncodedImages):
    def __init__(self, paths: Sequence[Path], apply_exif: bool = True) -> None:
        self.paths = paths
        self.apply_exif = apply_exif
        self._fingerprint: str | None = None

    @property
    def video(self) -> Hashable:
        return str(self.paths[0]), len(self)

    def __len__(self) -> int:
        return len(self.paths)

    def encoded(self, index: int) -> bytes:
        return self.paths[index].read_bytes()

    def describe(self, index: int) -> Path:
        return self.paths[index]

    def compute_fingerprint(self) -> str:
        """Hash each compressed file's length, as version 1 of the formats does. `checksum` covers the content."""
        if self._fingerprint is None:
            signatures = [
                path.stat().st_size if path.suffix.lower() in _COMPRESSED_SUFFIXES else zlib.crc32(path.read_bytes())
                for path in self.paths
            ]
            self._fingerprint = hashlib.sha256(np.array(signatures, "<i8").tobytes() + self.encoded(0)).hexdigest()
        return self._fingerprint


class InMemoryFrames:
    """Frames held in memory: uint8 (height, width, 3) each, in RGB order."""

    first = 0

    def __init__(self, images: Sequence[Image]) -> None:
        self.images = images
        self.video = self
        self.size = max(image.shape[1] for image in images), max(image.shape[0] for image in images)
        check_frame_size(self.size, "frame 0")

    def __len__(self) -> int:
        return len(self.images)

    def read(self, index: int) -> Image:
        return pad_image(self.images[index], self.size)

    def encoded(self, index: int) -> bytes:
        return encode(self.read(index))

    def compute_fingerprint(self) -> str:
        return hashlib.sha256(
            np.array([zlib.crc32(np.ascontiguousarray(image).data) for image in self.images], np.uint32).data
        ).hexdigest()


class FrameSlice:
    """`count` consecutive frames of `parent`, from its frame `first`."""

    def __init__(self, parent: FrameSource, first: int, count: int) -> None:
        self.parent = parent
        self.first = first
        self.video = parent.video
        self._count = count
        self.is_sequential = getattr(parent, "is_sequential", False)

    @property
    def size(self) -> tuple[int, int]:
        return self.parent.size

    def __len__(self) -> int:
        return self._count

    def read(self, index: int) -> Image:
        return self.parent.read(self.first + index)

    def encoded(self, index: int) -> bytes:
        return self.parent.encoded(self.first + index)

    def compute_fingerprint(self) -> str:
        return f"{self.parent.compute_fingerprint()}+{self.first}"


def list_images(directory: Path) -> list[Path]:
    return list_files(directory, IMAGE_SUFFIXES)


def open_image_files(paths: Sequence[Path]) -> ImageFiles | None:
    """Return `paths` as the frames of a video, or None if there are none. Raises InputError for bad numbering."""
    return ImageFiles(order_frame_paths(paths)) if paths else None
