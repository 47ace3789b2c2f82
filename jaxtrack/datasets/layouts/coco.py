"""Photos with COCO JSON labels, for training: each object is a sequence of one frame."""

import json
from pathlib import Path

import numpy as np

from jaxtrack.datasets.layouts.common import Layout
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.media.images import ImageFiles
from jaxtrack.storage.files import read_text


def _find_image_directory(labels: Path) -> Path:
    """COCO has annotations/instances_<split>.json beside <split>/, and smaller datasets use images/."""
    split = labels.stem.removeprefix("instances_")
    candidates = [labels.parent.parent / split, labels.parent / "images", labels.parent.parent / "images"]
    return next((candidate for candidate in candidates if candidate.is_dir()), labels.parent)


def _read_objects(labels: Path) -> list[Sequence]:
    directory = _find_image_directory(labels)
    content = json.loads(read_text(labels))
    # COCO's labels refer to the stored pixels, without the EXIF orientation.
    photos = {
        photo["id"]: (photo, ImageFiles([directory / photo["file_name"]], apply_exif=False))
        for photo in content["images"]
    }
    objects = []
    for label in content["annotations"]:
        if label.get("iscrowd"):
            continue
        photo, frames = photos[label["image_id"]]
        polygons = label.get("segmentation")
        outline = tuple(np.reshape(points, (-1, 2)) for points in polygons) if isinstance(polygons, list) else ()
        name = f"{Path(photo['file_name']).stem}-{label['id']}"
        box = np.array(label["bbox"], float).reshape(1, 4)
        objects.append(Sequence(name, box, frames, stated_size=(photo["width"], photo["height"]), outline=outline))
    return objects


def read(root: Path, training: bool) -> Dataset | None:
    label_files = [root] if root.suffix.lower() == ".json" else sorted(root.glob("instances*.json"))
    label_files = label_files or sorted(root.glob("annotations/instances_train*.json"))
    if not label_files:
        return None
    try:
        return Dataset(root.stem, "coco", tuple(_read_objects(label_files[0])), split="train")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{label_files[0]}: not COCO JSON ({type(error).__name__}: {error})") from None


LAYOUT = Layout("COCO", "{instances*.json,images/}", read)
