"""Checks against vot-toolkit: it drives one of our trackers over TraX, and scores our runs from anchors.

It drives the unsupervised experiment because release 0.9.0 cannot start any tracker from an anchor.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from environments import JAXTRACK, get_vot_python

from jaxtrack import Sequence, evaluate, export, load_dataset, load_tracker, score

_TOLERANCE = 0.001
_STACK = """title: anchors
experiments:
  baseline:
    type: multistart
    analyses:
      - {type: multistart_eao_score, low: 115, high: 755}
      - {type: multistart_average_ar}
  unsupervised:
    type: unsupervised
    repetitions: 1
"""


def add_anchors(sequence: Sequence, source: Path, copy: Path, every: int) -> None:
    """Each points towards the longer side of the sequence, as VOT2020's do."""
    copy.mkdir(parents=True)
    for name in ("color", "groundtruth.txt"):
        (copy / name).symlink_to(source / name)
    anchors = [0 if frame % every else 1 if 2 * frame < len(sequence) else -1 for frame in range(len(sequence))]
    (copy / "anchor.value").write_text("".join(f"{anchor}\n" for anchor in anchors))
    (copy / "sequence").write_text("channels.color=color/%08d.jpg\nformat=default\nfps=30\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="VOT2016 to 2019, with frames in color/")
    parser.add_argument("--tracker", default="wisard")
    parser.add_argument("--every", type=int, default=50, help="frames between anchors")
    options = parser.parse_args()
    python = get_vot_python()
    with TemporaryDirectory() as temporary_directory:
        workspace = Path(temporary_directory)
        sequences = load_dataset(options.data).sequences
        for sequence in sequences:
            add_anchors(
                sequence, options.data.resolve() / sequence.name, workspace / "sequences" / sequence.name, options.every
            )
        (workspace / "sequences" / "list.txt").write_text("".join(f"{sequence.name}\n" for sequence in sequences))
        (workspace / "config.yaml").write_text("registry: [./trackers.ini]\nstack: stack.yaml\n")
        (workspace / "stack.yaml").write_text(_STACK)
        command = shlex.join([str(JAXTRACK), "trax", "--tracker", options.tracker])
        (workspace / "trackers.ini").write_text(f"[{options.tracker}]\nprotocol = trax\ncommand = {command}\n")
        dataset = load_dataset(workspace)
        tracker = load_tracker(options.tracker)
        actual = evaluate(tracker, dataset, workspace / "run", protocol="vot-anchors").metrics
        export(workspace / "run", "vot", workspace / "results")

        worker = [python, Path(__file__).resolve().with_name("vot_toolkit_worker.py"), workspace, options.tracker]
        printed = subprocess.check_output(worker, cwd=workspace, env={**os.environ, "VOT_RESULTS_BINARY": "false"})
        pairs = {name: (actual[name], value) for name, value in json.loads(printed.splitlines()[-1]).items()}
        driven = score(dataset, workspace / "results" / options.tracker, protocol="vot-unsupervised")
        direct = evaluate(tracker, dataset, protocol="vot-unsupervised")
        pairs["ao, over TraX"] = direct.metrics["ao"], driven.metrics["ao"]
    for name, pair in pairs.items():
        print("{}: ours {:.5f}, vot-toolkit {:.5f}".format(name, *pair))
    sys.exit(any(abs(actual - expected) > _TOLERANCE for actual, expected in pairs.values()))


if __name__ == "__main__":
    main()
