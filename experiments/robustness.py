"""Compares DAWN weights from several starts per target, because one lost target decides a single pass."""

import argparse
from pathlib import Path

import numpy as np

import jaxtrack
from jaxtrack.protocols.bootstrap import compute_paired_difference
from jaxtrack.report.tables import Table, as_markdown
from jaxtrack.runtime.process import set_up_process

_FAILURE_IOU = 0.1


def format_scores(scores: jaxtrack.Scores, base: jaxtrack.Scores) -> list[str]:
    curve = scores.compute_summary().curves["success"]
    difference = compute_paired_difference(scores, base, "success_auc")
    change = ""
    if scores is not base and difference and difference.interval:
        change = "{:+.3f} ({:+.3f} to {:+.3f})".format(difference.value, *difference.interval)
    return [f"{scores.metrics['success_auc']:.3f}", change, f"{1 - np.interp(_FAILURE_IOU, curve.x, curve.y):.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--weights", nargs="+", required=True, help="files or shipped names; the first is the baseline")
    parser.add_argument("--protocols", nargs="+", default=["tre", "sre"])
    parser.add_argument("--out", type=Path, required=True, help="the directory of the runs, which are resumed")
    options = parser.parse_args()
    set_up_process()
    trackers = [jaxtrack.load_tracker("dawn", weights) for weights in options.weights]
    rows = []
    for source in options.data:
        dataset = jaxtrack.load_benchmark(source, "generic")  # GOT-10k's own rules have no success AUC
        for protocol in options.protocols:
            directory = options.out / dataset.name / protocol
            runs = [
                jaxtrack.evaluate(tracker, dataset, directory / tracker.provenance["weights_sha256"], protocol=protocol)
                for tracker in trackers
            ]
            for weights, scores in zip(options.weights, runs):
                rows.append([dataset.name, protocol, weights, *format_scores(scores, runs[0])])
    header = ["Data", "Protocol", "Weights", "Success AUC", "From the first", f"Frames with IoU up to {_FAILURE_IOU}"]
    print(as_markdown(Table(header, rows)))


if __name__ == "__main__":
    main()
