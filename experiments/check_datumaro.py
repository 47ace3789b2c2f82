"""Checks that Datumaro reads the tracked boxes from the MOT, CVAT and YOLO exports, and pycocotools from COCO."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from environments import get_environment_python

import jaxtrack
from jaxtrack.media.images import encode

_TOLERANCE = 0.011  # in pixels; boxes.csv has two decimals


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    python = get_environment_python("datumaro", "datumaro", "pycocotools")
    rng = np.random.default_rng(0)
    background = rng.integers(0, 256, (120, 200, 3), np.uint8)
    images = [np.roll(background, 2 * index, 1) * (index not in (5, 6)) for index in range(12)]
    keyframes = {"first": {0: (20.5, 30, 30, 40)}, "second one": {2: (90, 20, 40, 30), 10: None}}
    failures = []
    with TemporaryDirectory() as directory:
        video = Path(directory, "frames")
        video.mkdir()
        for index, image in enumerate(images):
            (video / f"{index}.png").write_bytes(encode(image))
        result = jaxtrack.track(jaxtrack.load_tracker("wisard"), video, out=Path(directory, "out"), keyframes=keyframes)
        expected = sorted(list(row[:6]) for row in result.to_rows() if not row.lost)
        for name in ("mot", "cvat", "yolo", "coco"):
            exported = jaxtrack.export(Path(directory, "out"), name)
            worker = Path(__file__).with_name("datumaro_worker.py")
            actual = sorted(json.loads(subprocess.check_output([python, worker, exported, name]).splitlines()[-1]))
            has_same_rows = [row[:2] for row in actual] == [row[:2] for row in expected]
            error = np.abs([np.subtract(a[2:], b[2:]) for a, b in zip(actual, expected)]).max()
            print(f"{name}: {len(actual)} of {len(expected)} boxes, differing by at most {error:.4f} px")
            failures += [] if has_same_rows and error <= _TOLERANCE else [name]
    sys.exit(", ".join(failures) or None)


if __name__ == "__main__":
    main()
