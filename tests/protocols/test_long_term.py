"""VOT's long-term metrics. experiments/check_long_term.py compares them with vot-toolkit's."""

import numpy as np
import pytest
from helpers import format_rows, make_translating_sequence, write_dataset, write_file

from jaxtrack import Dataset, Sequence
from jaxtrack.protocols import PROTOCOLS, Result, Start, score_results
from jaxtrack.protocols.starts import get_tre_starts

BOX = [10.0, 10, 20, 20]
ABSENT = [np.nan] * 4


@pytest.mark.parametrize(
    ("confidence", "precision", "recall"),
    [([1, 0.9, 0.2, 0.2, 0.8], 1, 2 / 3), ([1, 0.9, 0.9, 0.2, 0.8], 2 / 3, 2 / 3), (None, 1 / 2, 2 / 3)],
)
def test_confidence_that_marks_absences_raises_precision(confidence, precision, recall):
    """The first frame counts as visible and as not tracked, as in vot-toolkit."""
    sequence = Sequence("a", np.array([BOX, BOX, ABSENT, ABSENT, BOX]), stated_size=(64, 48))
    result = Result(Start(0, BOX), 0, np.array([BOX] * 5), np.array([1, 3, 3, 3, 3]), confidence=confidence)
    metrics = score_results(Dataset("a", "vot-lt", (sequence,)), PROTOCOLS["longterm"], {"a": [result]}).metrics
    expected = 2 * precision * recall / (precision + recall), precision, recall
    assert list(metrics.values()) == pytest.approx(expected)


def test_run_and_its_vot_export_score_the_same(cli, tmp_path):
    sequence = make_translating_sequence()
    sequence.frames.images[5][:] = 0
    data = write_dataset(tmp_path / "data", sequence)
    write_file(data / "slide" / "groundtruth.txt", format_rows([*sequence.boxes[:5], ABSENT, *sequence.boxes[6:]]))
    metrics = cli.json("eval", data, "--tracker=wisard", "--protocol=longterm", "--out", tmp_path / "run")["metrics"]
    assert (metrics["tracking_precision"], metrics["tracking_recall"]) == (1, pytest.approx(10 / 11))
    cli("export", tmp_path / "run", "--format=vot")
    assert cli.json("score", data, tmp_path / "run/exports/vot/wisard", "--protocol=longterm")["metrics"] == metrics


def test_tre_does_not_start_beyond_the_left_or_top_edge():
    """A 0-based coordinate of -1 is 0 in OTB's files."""
    boxes = np.tile(BOX, (60, 1))
    boxes[5:15, 0] = boxes[20:25, 1] = -1
    boxes[30:, 0] = 0
    frames = {start.frame for start in get_tre_starts(Sequence("a", boxes))}
    assert frames.isdisjoint([*range(5, 15), *range(20, 25)]) and max(frames) == 40
