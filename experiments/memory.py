"""Peak memory of `jaxtrack eval` on a sequence, and on one ten times as long."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from jaxtrack.datasets.synthetic import write_synthetic_dataset

_SOURCE_FRAME_COUNT = 50


def measure_peak_megabytes(source: Path, frame_count: int, tracker: str) -> float:
    """Evaluate on `frame_count` symbolic links, which cycle forward and backward through the frames of `source`."""
    images = sorted((source / "frames").iterdir())
    boxes = (source / "groundtruth.txt").read_text().splitlines()
    order = [
        abs((number + _SOURCE_FRAME_COUNT - 1) % (2 * _SOURCE_FRAME_COUNT - 2) - _SOURCE_FRAME_COUNT + 1)
        for number in range(frame_count)
    ]
    with TemporaryDirectory() as temporary_directory:
        data = Path(temporary_directory, "data")
        data.mkdir()
        for number, index in enumerate(order):
            (data / f"{number}.jpg").symlink_to(images[index])
        (data / "groundtruth.txt").write_text("\n".join(boxes[index] for index in order))
        command = [
            Path(sys.executable).with_name("jaxtrack"),
            "eval",
            data,
            "--tracker",
            tracker,
            "--out",
            f"{temporary_directory}/run",
        ]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("eval failed")
    return usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracker", default="dawn-rpn")
    parser.add_argument("--frames", type=int, default=300)
    options = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        write_synthetic_dataset(Path(temporary_directory), 4, frame_count=_SOURCE_FRAME_COUNT)
        lengths = 2, options.frames, 10 * options.frames  # the first run fills the compile cache
        _, short, long = (
            measure_peak_megabytes(Path(temporary_directory, "change-3"), frame_count, options.tracker)
            for frame_count in lengths
        )
    print(f"{short:.0f} MB for {lengths[1]} frames, {long:.0f} MB for {lengths[2]}; ratio {long / short:.3f}")


if __name__ == "__main__":
    main()
