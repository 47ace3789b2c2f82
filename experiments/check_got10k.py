"""Checks exports, scores and scoring speed against the got10k package, in an environment of its own."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

from environments import get_environment_python

from jaxtrack import evaluate, export, load_dataset, load_tracker, score

_TOLERANCE = 0.001


def run_got10k(job: str, **task: object) -> dict | float:
    python = get_environment_python("got10k", "got10k", "six")
    worker = Path(__file__).with_name("got10k_worker.py")
    completed = subprocess.run(
        [python, worker], input=json.dumps({"job": job, **task}, default=str), capture_output=True, text=True
    )
    return json.loads(completed.stdout) if completed.returncode == 0 else sys.exit(completed.stderr)


def pad_david(otb: Path, copy: Path) -> Path:
    """got10k skips David's first 299 images by position, and some copies of OTB leave them out."""
    shutil.copytree(otb.resolve(), copy, copy_function=os.symlink)
    if (copy / "David").exists():
        for path in (copy / "David" / "img" / f"{number:04d}.jpg" for number in range(1, 300)):
            if not path.exists():
                path.touch()
    return copy


def check_agreement(job: str, data: Path, tracker: str) -> bool:
    with TemporaryDirectory() as temporary_directory:
        actual = evaluate(load_tracker(tracker), load_dataset(data), f"{temporary_directory}/run").metrics
        data = pad_david(data, Path(temporary_directory, "otb")) if job == "otb" else data
        expected = run_got10k(
            job,
            data=data,
            results=export(f"{temporary_directory}/run", "got10k"),
            scratch=temporary_directory,
            tracker=tracker,
        )
    for name, value in expected.items():
        print(f"{name}: ours {actual[name]:.5f}, got10k {value:.5f}")
    return all(abs(actual[name] - value) <= _TOLERANCE for name, value in expected.items())


def time_scoring(job: str, labels: Path, results: Path, repeats: int) -> None:
    sizes = {item.name: item.stated_size for item in load_dataset(labels).sequences}
    our_seconds = min(timeit.repeat(lambda: score(load_dataset(labels), results).as_json(), number=1, repeat=repeats))
    peer_seconds = run_got10k(job, labels=labels, results=results, sizes=sizes, repeats=repeats)
    speedup = peer_seconds / our_seconds
    print(f"{results}: ours {our_seconds:.3f} s, got10k {peer_seconds:.3f} s, {speedup:.1f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--otb", type=Path, help="OTB, with frames")
    parser.add_argument("--got10k", type=Path, help="a directory with val/ in GOT-10k's layout")
    parser.add_argument("--time-otb", type=Path, nargs=2, metavar=("LABELS", "RESULTS"))
    parser.add_argument("--time-vot", type=Path, nargs=2, metavar=("LABELS", "BASELINE_RESULTS"))
    parser.add_argument("--tracker", default="wisard")
    options = parser.parse_args()
    agreements = [
        check_agreement(job, data, options.tracker)
        for job, data in [("otb", options.otb), ("got10k", options.got10k)]
        if data
    ]
    for job, directories, repeats in [("time otb", options.time_otb, 20), ("time vot", options.time_vot, 2)]:
        if directories:
            time_scoring(job, *directories, repeats)
    sys.exit(not all(agreements))


if __name__ == "__main__":
    main()
