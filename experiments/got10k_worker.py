"""Scores results with the got10k package's own code, for check_got10k.py. Reads its task from stdin."""

import contextlib
import functools
import io
import json
import sys
import time
from pathlib import Path

import numpy as np

np.NaN, np.float, np.int = np.nan, float, int  # names that got10k uses, and NumPy has since dropped

from got10k.datasets import OTB  # noqa: E402
from got10k.experiments import ExperimentGOT10k, ExperimentOTB, otb  # noqa: E402
from got10k.utils.metrics import poly_iou  # noqa: E402


def make_otb_report(task):
    otb.OTB = lambda root, version, download: OTB(root, version, download=False)
    ExperimentOTB.plot_curves = lambda *arguments: None
    overall = ExperimentOTB(task["data"], 2015, task["results"], task["scratch"]).report([task["tracker"]])[
        task["tracker"]
    ]["overall"]
    return {"success_auc": overall["success_score"], "precision_20px": overall["precision_score"]}


def make_got10k_report(task):
    ExperimentGOT10k.plot_curves = lambda *arguments: None
    overall = ExperimentGOT10k(task["data"], "val", task["results"], task["scratch"]).report([task["tracker"]])[
        task["tracker"]
    ]["overall"]
    return {"ao": overall["ao"], "sr50": overall["sr"], "sr75": overall["succ_curve"][75]}


def read_otb_and_score(task):
    """What ExperimentOTB.report does, without the images, plots and JSON."""
    experiment = ExperimentOTB.__new__(ExperimentOTB)
    experiment.nbins_iou = 21
    experiment.nbins_ce = 51
    curves = []
    for labels in Path(task["labels"]).glob("*.txt"):
        ground_truth = np.loadtxt(io.StringIO(labels.read_text().replace(",", " ")))
        boxes = np.loadtxt(Path(task["results"], labels.name), delimiter=",")
        boxes[0] = ground_truth[0]
        curves.append(experiment._calc_curves(*experiment._calc_metrics(boxes, ground_truth))[0])
    return np.mean(curves)


def read_vot_and_overlap(task):
    """The reading and the overlaps of ExperimentVOT.report, without its tags and sums."""
    overlaps = []
    for name, size in task["sizes"].items():
        ground_truth = np.loadtxt(Path(task["labels"], name, "groundtruth.txt"), delimiter=",")
        rows = [
            np.array(line.split(","), float)
            for line in Path(task["results"], name, f"{name}_001.txt").read_text().split()
        ]
        overlaps += [poly_iou(row, region, size)[0] for row, region in zip(rows, ground_truth) if len(row) > 1]
    return np.mean(overlaps)


def measure_seconds(function, task):
    seconds = []
    for _ in range(task["repeats"]):
        start_time = time.perf_counter()
        function(task)
        seconds.append(time.perf_counter() - start_time)
    return min(seconds)


JOBS = {
    "otb": make_otb_report,
    "got10k": make_got10k_report,
    "time otb": functools.partial(measure_seconds, read_otb_and_score),
    "time vot": functools.partial(measure_seconds, read_vot_and_overlap),
}
task = json.load(sys.stdin)
with contextlib.redirect_stdout(sys.stderr):
    result = JOBS[task["job"]](task)
json.dump(result, sys.stdout)
