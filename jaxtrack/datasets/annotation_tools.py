"""Reads the video exports of the annotation tools CVAT and Label Studio."""

import json
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.boxes import has_area
from jaxtrack.errors import InputError
from jaxtrack.storage.files import read_text

LABEL_STUDIO_MARKER = b'"sequence"'


class LabeledTrack(NamedTuple):
    """Frames count from 0."""

    identifier: int
    label: str
    boxes: dict[int, Floats]  # on every frame where the target is visible, interpolated ones included
    keyframes: dict[int, Floats | None]  # as drawn; None where the target ends


def _check_box(box: Floats, rotation: float, frame_index: int) -> Floats:
    if rotation % 180:
        raise ValueError(f"the box on frame {frame_index} is rotated, and only upright boxes are supported")
    if not has_area(box):
        raise ValueError(f"the box on frame {frame_index} has no area")
    return box


def _read_cvat_track(element: ElementTree.Element) -> LabeledTrack:
    track = LabeledTrack(int(element.attrib["id"]), element.get("label", ""), {}, {})
    for shape in element.iter("box"):
        frame_index = int(shape.attrib["frame"])
        if frame_index in track.boxes or frame_index in track.keyframes:
            raise ValueError(f"track {track.identifier} occurs twice in frame {frame_index}")
        if shape.get("outside") == "1":
            track.keyframes[frame_index] = None
            continue
        left, top, right, bottom = (float(shape.attrib[name]) for name in ("xtl", "ytl", "xbr", "ybr"))
        box = np.array([left, top, right - left, bottom - top])
        track.boxes[frame_index] = _check_box(box, float(shape.get("rotation", 0)), frame_index)
        if shape.get("keyframe", "1") == "1":
            track.keyframes[frame_index] = box
    return track


def read_cvat(path: Path, frame_size: tuple[int, int] | None) -> list[LabeledTrack]:
    """Read "CVAT for video 1.1". Raises InputError if it is malformed, or made for another `frame_size`."""
    try:
        root = ElementTree.parse(path).getroot()
        if len(root.findall("meta/project/tasks/task")) > 1:
            raise ValueError("it is a project of several tasks; export each task")
        if (element := root.find("meta//original_size")) is not None and frame_size:
            width, height = (int(element.findtext(name, "")) for name in ("width", "height"))
            if (width, height) != frame_size:
                raise ValueError("its frames are {}x{}, but the video's are {}x{}".format(width, height, *frame_size))
        tracks = [track for track in map(_read_cvat_track, root.iter("track")) if track.boxes]
    except KeyError as error:
        raise InputError(f"{path}: a track or box lacks the attribute {error}") from None
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    if not tracks:
        raise InputError(f'{path}: has no track of boxes; export it as "CVAT for video 1.1"')
    return tracks


def normalize_video_name(name: str) -> str:
    """Return the file name in a path or URL, without the prefix and underscores that Label Studio's upload adds."""
    return re.sub(r"^[0-9a-f]{8}-", "", re.split(r"[/\\=]", unquote(name))[-1]).replace(" ", "_").casefold()


def _list_regions(task: dict[str, Any]) -> list[dict[str, Any]]:
    if "annotations" not in task:  # JSON-MIN
        values = [value for values in task.values() if isinstance(values, list) for value in values]
    else:
        annotations = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
        if len(annotations) > 1:
            raise ValueError(f"task {task.get('id')} has {len(annotations)} annotations; keep one")
        values = [result["value"] for annotation in annotations for result in annotation["result"] if "value" in result]
    return [value for value in values if isinstance(value, dict) and value.get("sequence")]


def read_label_studio_tasks(path: Path) -> dict[str, list[dict[str, Any]]]:
    """Return the regions of each task that has any, by `normalize_video_name`."""
    regions = {}
    try:
        content = json.loads(read_text(path))
        for task in content if isinstance(content, list) else [content]:
            data = task.get("data", task)
            name = normalize_video_name(data.get("video") or data.get("video_url") or next(iter(data.values())))
            if name in regions:
                raise ValueError(f"{name} is labeled twice; keep one")
            if task_regions := _list_regions(task):
                regions[name] = task_regions
    except (AttributeError, KeyError, StopIteration, TypeError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as a Label Studio video export: {error}") from None
    return regions


def _read_region(identifier: int, region: dict[str, Any], size: tuple[int, int], frame_count: int) -> LabeledTrack:
    # Label Studio numbers frames at its project's frame rate, which defaults to 24 whatever the video's is.
    if abs(region.get("framesCount", frame_count) - frame_count) > 1:
        raise ValueError(
            f"it counts {region['framesCount']} frames, but the video has {frame_count}; "
            "label it with the video's own frameRate"
        )
    track = LabeledTrack(identifier, "/".join(region.get("labels", ())), {}, {})
    points = {int(point["frame"]) - 1: point for point in sorted(region["sequence"], key=lambda point: point["frame"])}
    boxes = {}
    for index, point in points.items():
        percentages = np.array([point[name] for name in ("x", "y", "width", "height")], float)
        boxes[index] = _check_box(percentages * np.tile(size, 2) / 100, point.get("rotation", 0), index + 1)
        if not 0 <= index < frame_count:
            raise ValueError(f"frame {index + 1} is not among the video's frames 1 to {frame_count}")
    for index, next_index in pairwise([*points, frame_count]):
        track.keyframes[index] = track.boxes[index] = box = boxes[index]
        if points[index].get("enabled", True):
            line = np.linspace(box, boxes.get(next_index, box), next_index - index, endpoint=False)
            track.boxes.update(enumerate(line, index))
        elif index + 1 < next_index:
            track.keyframes[index + 1] = None
    return track


def convert_label_studio_regions(
    path: Path, regions: list[dict[str, Any]], size: tuple[int, int], frame_count: int
) -> list[LabeledTrack]:
    """Return the `regions` of one task in `path` as tracks, for a video of this `size` and `frame_count`."""
    try:
        return [_read_region(index, region, size, frame_count) for index, region in enumerate(regions)]
    except KeyError as error:
        raise InputError(f"{path}: a keyframe lacks {error}") from None
    except TypeError:
        raise InputError(f"{path}: frames and coordinates must be numbers") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
