"""Checks the long-term metrics against vot-toolkit's, on generated sequences with absences."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from environments import get_vot_python

from jaxtrack import evaluate, export, load_dataset, load_tracker
from jaxtrack.datasets.synthetic import write_synthetic_dataset

_TOLERANCE = 0.001
_STACK = """title: long-term
experiments:
  longterm:
    type: unsupervised
    repetitions: 1
    analyses:
      - {type: average_tpr}
"""


def write_workspace(workspace: Path, count: int) -> None:
    write_synthetic_dataset(workspace / "generated", count, seed=5, kinds=["occlusion", "out-of-view"])
    sequences = load_dataset(workspace / "generated").sequences
    for sequence in sequences:
        directory = workspace / "sequences" / sequence.name
        (directory / "color").mkdir(parents=True)
        for index in range(len(sequence)):
            cv2.imwrite(directory / "color" / f"{index + 1:08d}.jpg", sequence.images.read(index)[..., ::-1])
        np.savetxt(directory / "groundtruth.txt", sequence.boxes, "%.4f", ",")
        (directory / "sequence").write_text("channels.color=color/%08d.jpg\nformat=default\nfps=30\n")
    (workspace / "sequences" / "list.txt").write_text("".join(f"{sequence.name}\n" for sequence in sequences))
    (workspace / "config.yaml").write_text("registry: [./trackers.ini]\nstack: stack.yaml\n")
    (workspace / "stack.yaml").write_text(_STACK)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trackers", nargs="+", default=["wisard", "dawn-lite"])
    parser.add_argument("--count", type=int, default=8, help="sequences")
    options = parser.parse_args()
    differences = []
    with TemporaryDirectory() as temporary_directory:
        workspace = Path(temporary_directory, "votlt")
        write_workspace(workspace, options.count)
        for name in options.trackers:
            actual = evaluate(load_tracker(name), load_dataset(workspace), workspace / name).metrics
            export(workspace / name, "vot", workspace / "results")
            (workspace / "trackers.ini").write_text(f"[{name}]\nprotocol = trax\ncommand = unused\n")
            worker = [get_vot_python(), Path(__file__).resolve().with_name("vot_toolkit_worker.py"), workspace, name]
            for metric, expected in json.loads(subprocess.check_output(worker, cwd=workspace).splitlines()[-1]).items():
                print(f"{name}, {metric}: ours {actual[metric]:.5f}, vot-toolkit {expected:.5f}")
                differences.append(abs(actual[metric] - expected))
    sys.exit(max(differences) > _TOLERANCE)


if __name__ == "__main__":
    main()
