"""Precision and recall of the lost flag, and the re-detection rate, on data whose absent frames are labeled."""

import argparse

import numpy as np

from jaxtrack import Options, load_dataset
from jaxtrack.boxes import centre, iou
from jaxtrack.engine import Job, run_jobs
from jaxtrack.runs.registry import load_configured_trackers
from jaxtrack.runtime.process import set_up_process

_DEADLINES = 10, 20  # frames after the target's return, when it is still mostly hidden
_NEAR = 1.5  # mean sides from where it was last seen, which is about the search region
_FOUND_IOU = 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--tracker")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    set_up_process()
    (tracker,) = load_configured_trackers([options.tracker], assignments=options.set)
    jobs = [Job(tracker, sequence, sequence.boxes[0]) for sequence in load_dataset(options.data).sequences]
    lost = []
    absent = []
    delays = []
    near = []
    for job, track in run_jobs(jobs, Options(progress=True)):
        present = job.sequence.present
        overlaps = iou(track.boxes, job.sequence.boxes)
        lost.append(track.lost)
        absent.append(~present)
        for return_index in np.flatnonzero(present[1:] & ~present[:-1]) + 1:
            detections = np.flatnonzero(((overlaps > _FOUND_IOU) & ~track.lost)[return_index:])
            before, after = job.sequence.boxes[[np.flatnonzero(present[:return_index])[-1], return_index]]
            delays.append(detections[0] if len(detections) else np.inf)
            near.append(np.abs(centre(after) - centre(before)).max() < _NEAR * np.sqrt(after[2:].prod()))
    lost = np.concatenate(lost)
    absent = np.concatenate(absent)
    print(f"{absent.sum()} absent frames: precision {absent[lost].mean():.3f}, recall {lost[absent].mean():.3f}")
    for where, item in [("nearby", np.array(delays)[near]), ("anywhere", np.array(delays))]:
        counts = ", ".join(f"{(item < deadline).sum()} within {deadline} frames" for deadline in _DEADLINES)
        print(f"of {len(item)} targets that return {where}, {np.isfinite(item).sum()} are picked up again: {counts}")


if __name__ == "__main__":
    main()
