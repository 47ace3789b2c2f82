"""`export`: writes a `track` result or a run in another tool's format."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from jaxtrack.boxes import has_area
from jaxtrack.datasets import Dataset, load_dataset
from jaxtrack.datasets.records import hash_frames
from jaxtrack.datasets.status import Status
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.labeling.directory import TRACKING
from jaxtrack.labeling.formats import LABEL_FORMATS, LabelFormat, VideoLabels
from jaxtrack.labeling.result import BOXES_FILE_NAME, TrackRow, read_rows
from jaxtrack.media.source import FrameSource
from jaxtrack.media.video import open_video
from jaxtrack.runs.directory import RunDirectory, is_run, open_run
from jaxtrack.runs.export import FORMATS, export_run
from jaxtrack.runs.result_files import DECIMALS
from jaxtrack.storage.files import check_no_overwrite, write_atomically, write_new_texts
from jaxtrack.storage.manifest import read_manifest

_JPEG_QUALITY = 95


class _LabeledVideo(NamedTuple):
    subdirectory: str
    labels: VideoLabels
    frames: FrameSource | None


def _read_track_result(directory: Path, video: str | Path | None, needs_images: bool) -> _LabeledVideo:
    rows = sorted(read_rows(directory / BOXES_FILE_NAME), key=lambda row: row.frame)
    if not rows:
        raise InputError(f"{directory / BOXES_FILE_NAME}: has no boxes")
    manifest = read_manifest(directory, TRACKING) if (directory / TRACKING.file_name).exists() else None
    source = video or (manifest and needs_images and manifest["source"])
    if (source and not Path(source).expanduser().exists()) or not (source or manifest):
        raise InputError(
            f"{directory}: its video {source or 'is not recorded, and'} cannot be found; give it with --data"
        )
    frames = open_video(source) if source else None
    if frames is not None and manifest and manifest["video_sha256"] not in (None, hash_frames(frames)):
        raise InputError(f"{source}: is not the video that {directory} was tracked on")
    if manifest:
        labels = VideoLabels(manifest["video"], tuple(manifest["size"]), manifest["frames"], rows)
    else:
        assert frames is not None and source
        labels = VideoLabels(Path(source).name, frames.size, len(frames), rows)
    if not 0 <= rows[0].frame <= rows[-1].frame < labels.frame_count:
        raise InputError(f"{directory / BOXES_FILE_NAME}: has rows outside frames 0 to {labels.frame_count - 1}")
    return _LabeledVideo("", labels, frames)


def _read_run(run: RunDirectory) -> Iterator[_LabeledVideo]:
    """Yield each sequence under each seed. A row that holds one of VOT's codes is lost, or is the given box."""
    for sequence in run.dataset.sequences:
        results = run.read_results(sequence)
        if len(results) > run.repetitions or results[0].start.label:
            raise InputError(
                f"{run.path}: a {run.protocol.name} run has several boxes on a frame; export a one-pass run"
            )
        for result, seed in zip(results, run.manifest["seeds"]):
            confidence, lost, _ = run.read_details(sequence, result).T
            boxes = np.where((result.status == Status.STARTED)[:, None], sequence.boxes, result.boxes).round(DECIMALS)
            rows = [
                TrackRow(index, sequence.name, x, y, w, h, float(confidence[index]), bool(lost[index]))
                for index, (x, y, w, h) in enumerate(boxes.tolist())
                if has_area(boxes[index])
            ]
            subdirectory = f"seed{seed}/{sequence.name}" if run.repetitions > 1 else sequence.name
            yield _LabeledVideo(
                subdirectory, VideoLabels(sequence.name, sequence.size, len(sequence), rows), sequence.frames
            )


def _write_images(directory: Path, label_format: LabelFormat, frames: FrameSource, frame_count: int) -> None:
    for index in range(frame_count):
        data = cv2.imencode(".jpg", frames.read(index)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[
            1
        ].tobytes()
        path = directory / label_format.get_image_path(index)
        if path.exists() and path.read_bytes() == data:
            continue
        check_no_overwrite(path.parent, [path.name])
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(data)


def export(
    run: str | Path,
    format: str,
    out: str | Path | None = None,
    dataset: Dataset | str | Path | None = None,
    *,
    images: bool = True,
) -> Path:
    """Export a result, and return the output directory, or a submission's zip file.

    Args:
        run: A finished run, or the output directory of `track`.
        format: `mot`, `coco`, `cvat` or `yolo`; for a run, also one of the benchmark toolkits' formats.
        out: The output directory. By default, `run`/exports/`format`.
        dataset: The run's data, or the tracked video, if it has moved.
        images: Whether those four formats include the frames, as JPEG files.

    Raises:
        InputError: The format cannot represent this result, or `out` has different files of the same names.
    """
    if format not in FORMATS | LABEL_FORMATS:
        raise make_unknown_name_error("format", format, FORMATS | LABEL_FORMATS)
    path = Path(run).expanduser()
    path = path.parent if path.name == BOXES_FILE_NAME else path
    directory = path / "exports" / format if out is None else Path(out).expanduser()
    if not is_run(path) and (path / BOXES_FILE_NAME).exists():
        if format not in LABEL_FORMATS or isinstance(dataset, Dataset):
            raise InputError(
                f"{path}: is a result of track, which has a video and the formats {', '.join(LABEL_FORMATS)}"
            )
        videos = [_read_track_result(path, dataset, images)]
    else:
        opened_run = open_run(path, load_dataset(dataset) if isinstance(dataset, str | Path) else dataset)
        if format in FORMATS:
            return export_run(opened_run, format, directory, replaces_zip=out is None)
        videos = list(_read_run(opened_run))
    label_format = LABEL_FORMATS[format]
    files = {
        str(Path(video.subdirectory, name)): text
        for video in videos
        for name, text in label_format.format_files(video.labels)
    }
    write_new_texts(directory, files)
    for subdirectory, labels, frames in videos:
        if images and frames is not None:
            _write_images(directory / subdirectory, label_format, frames, labels.frame_count)
    return directory
