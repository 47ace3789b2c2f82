"""Compares three ways to fill the frames between keyframes that are taken from a dataset's labels."""

import argparse
from tempfile import TemporaryDirectory

import numpy as np

import jaxtrack
from jaxtrack.boxes import iou
from jaxtrack.protocols.bootstrap import compute_interval, draw_resample_counts
from jaxtrack.report.tables import Table, as_markdown
from jaxtrack.runtime.process import set_up_process


def measure_overlaps(
    tracker: jaxtrack.Tracker, sequence: jaxtrack.Sequence, period: int, directory: str
) -> list[float]:
    """Return the mean IoU on the other labeled frames: bidirectional, forward only, and interpolated."""
    indices = [index for index in range(0, len(sequence), period) if sequence.present[index]]
    keyframes = {"target": {index: sequence.boxes[index] for index in indices}}
    candidates = [
        jaxtrack.track(
            tracker,
            sequence.images,
            out=directory,
            keyframes=keyframes,
            bidirectional=flag,
            overlay=False,
            overwrite=True,
        )[0].boxes
        for flag in (True, False)  # the second call reuses the forward passes
    ]
    frames = np.arange(len(sequence))
    candidates.append(np.stack([np.interp(frames, indices, column) for column in sequence.boxes[indices].T], 1))
    is_counted = sequence.present & ~np.isin(frames, indices)
    return [iou(boxes, sequence.boxes)[is_counted].mean() for boxes in candidates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--tracker", default="dawn-rpn")
    parser.add_argument("--period", type=int, default=50, help="frames between keyframes")
    options = parser.parse_args()
    set_up_process()
    tracker = jaxtrack.load_tracker(options.tracker)
    rows = []
    for dataset in map(jaxtrack.load_dataset, options.data):
        with TemporaryDirectory() as directory:
            sequences = (sequence for sequence in dataset.sequences if sequence.present[1:].any())
            overlaps = np.array([measure_overlaps(tracker, item, options.period, directory) for item in sequences])
        counts = draw_resample_counts(len(overlaps), np.random.default_rng(0))
        row = [dataset.label, *(f"{mean:.3f}" for mean in overlaps.mean(0))]
        for gains in (overlaps[:, :1] - overlaps[:, 1:]).T:
            row.append(
                "{:+.3f} ({:+.3f} to {:+.3f})".format(gains.mean(), *compute_interval(counts @ gains / len(gains)))
            )
        rows.append(row)
    header = ["Mean IoU", "Bidirectional", "Forward", "Interpolated", "Over forward", "Over interpolated"]
    print(as_markdown(Table(header, rows)))


if __name__ == "__main__":
    main()
