"""The label formats of other tools. Each maps the labels of one video to text files, and says where its images go."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from jaxtrack.boxes import centre, clip_to_frame, has_area
from jaxtrack.labeling.result import TrackRow


class VideoLabels(NamedTuple):
    name: str
    size: tuple[int, int]
    frame_count: int
    rows: list[TrackRow]  # by frame

    @property
    def target_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(dict.fromkeys(row.target for row in self.rows))}


class LabelFormat(NamedTuple):
    format_files: Callable[[VideoLabels], Iterator[tuple[str, str]]]  # relative path and text
    get_image_path: Callable[[int], str]  # by frame index


def _format_lines(lines: Iterator[str] | list[str] | dict[str, int]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _format_number(value: float) -> str:
    return f"{round(value, 6):.12g}"


def _format_mot(labels: VideoLabels) -> Iterator[tuple[str, str]]:
    """Frames, ids and pixels count from 1. A lost row is flagged as not considered, with a visibility of 0."""
    indices = labels.target_indices

    def format_row(row: TrackRow) -> str:
        identifier = indices[row.target] + 1
        values = row.frame + 1, identifier, row.x + 1, row.y + 1, row.w, row.h, not row.lost, identifier, not row.lost
        return ",".join(map(_format_number, values))

    yield "gt/gt.txt", _format_lines(map(format_row, labels.rows))
    yield "gt/labels.txt", _format_lines(indices)


def _get_coco_image_path(index: int) -> str:
    return f"images/default/frame_{index:06d}.jpg"


def _format_coco(labels: VideoLabels) -> Iterator[tuple[str, str]]:
    """Each target is a category, with COCO-VID's `frame_id` and `track_id`. A lost frame has no annotation."""
    indices = labels.target_indices
    width, height = labels.size
    images = [
        {"id": index + 1, "file_name": PurePosixPath(_get_coco_image_path(index)).name, "frame_id": index}
        | {"video_id": 1, "width": width, "height": height}
        for index in range(labels.frame_count)
    ]
    annotations = [
        {
            "id": number,
            "image_id": row.frame + 1,
            "category_id": indices[row.target] + 1,
            "track_id": indices[row.target],
        }
        | {"bbox": row[2:6], "area": row.w * row.h, "score": row.confidence, "iscrowd": 0, "segmentation": []}
        for number, row in enumerate((row for row in labels.rows if not row.lost), 1)
    ]
    categories = [{"id": index + 1, "name": name, "supercategory": ""} for name, index in indices.items()]
    content = {
        "info": {"description": "Model-labeled boxes"},
        "licenses": [],
        "videos": [{"id": 1, "name": labels.name}],
    }
    yield (
        "annotations/instances_default.json",
        json.dumps(content | {"images": images, "categories": categories, "annotations": annotations}),
    )


def _add_children(parent: Element, **texts: object) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)


def _add_cvat_box(track: Element, row: TrackRow) -> None:
    corners = map(_format_number, (row.x, row.y, row.x + row.w, row.y + row.h))
    attributes = {"frame": str(row.frame), "keyframe": "1", "outside": str(int(row.lost)), "occluded": "0"}
    SubElement(track, "box", attributes | dict(zip(("xtl", "ytl", "xbr", "ybr"), corners)), z_order="0")


def _format_cvat(labels: VideoLabels) -> Iterator[tuple[str, str]]:
    """CVAT for video 1.1. A lost box is `outside`, and so is one after a target's last frame."""
    root = Element("annotations")
    _add_children(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    count = labels.frame_count
    _add_children(task, name=labels.name, size=count, mode="interpolation", start_frame=0, stop_frame=count - 1)
    label_list = SubElement(task, "labels")
    _add_children(SubElement(task, "original_size"), width=labels.size[0], height=labels.size[1])
    tracks = {}
    for name, index in labels.target_indices.items():
        _add_children(SubElement(label_list, "label"), name=name)
        tracks[name] = SubElement(root, "track", id=str(index), label=name, source="auto")
    keys = {(row.frame, row.target) for row in labels.rows}
    for row in labels.rows:
        _add_cvat_box(tracks[row.target], row)
        if not row.lost and row.frame + 1 < count and (row.frame + 1, row.target) not in keys:
            _add_cvat_box(tracks[row.target], row._replace(frame=row.frame + 1, lost=True))
    indent(root)
    yield "annotations.xml", '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"


def _get_yolo_image_path(index: int) -> str:
    return f"obj_train_data/frame_{index:06d}.jpg"


def _format_yolo(labels: VideoLabels) -> Iterator[tuple[str, str]]:
    """Darknet's layout, with a dataset file for Ultralytics. Boxes are clipped to the frame; a lost one has no row."""
    indices = labels.target_indices
    lines = defaultdict(list)
    for row in labels.rows:
        box = clip_to_frame(np.array([row.x, row.y, row.w, row.h]) / np.tile(labels.size, 2), np.ones(2))
        if not row.lost and has_area(box):
            values = " ".join(f"{value:.7f}" for value in [*centre(box), *box[2:]])
            lines[row.frame].append(f"{indices[row.target]} {values}")
    images = list(map(_get_yolo_image_path, range(labels.frame_count)))
    for index, image in enumerate(images):
        yield str(PurePosixPath(image).with_suffix(".txt")), _format_lines(lines[index])
    yield "obj.names", _format_lines(indices)
    yield "obj.data", f"classes = {len(indices)}\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/\n"
    yield "train.txt", _format_lines(f"data/{image}" for image in images)
    yield (
        "images.meta",
        _format_lines("{0} {2} {1}".format(PurePosixPath(image).stem, *labels.size) for image in images),
    )
    yield "ultralytics.yaml", f"train: obj_train_data\nval: obj_train_data\nnames: {json.dumps(list(indices))}\n"


LABEL_FORMATS = {
    "mot": LabelFormat(_format_mot, lambda index: f"img1/{index + 1:06d}.jpg"),
    "coco": LabelFormat(_format_coco, _get_coco_image_path),
    "cvat": LabelFormat(_format_cvat, lambda index: f"images/frame_{index:06d}.jpg"),
    "yolo": LabelFormat(_format_yolo, _get_yolo_image_path),
}
