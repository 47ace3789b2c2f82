"""Rules and starts, on cases small enough to work out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from jaxtrack import Dataset, InputError, Sequence
from jaxtrack.protocols import PROTOCOLS, Result, choose_protocol, score_results, starts
from jaxtrack.protocols.bootstrap import compute_intervals, compute_paired_difference

BOX = [10.0, 10, 20, 20]
HALF = [10.0, 10, 10, 20]
FAR = [70.0, 70, 20, 20]
NAN = [np.nan] * 4


def make_sequence(boxes, name="a", **fields):
    return Sequence(name, np.array(boxes, float), stated_size=(100, 100), **fields)


def compute_metrics(layout, ground_truth, *runs, protocol="ope", codes=None, eao_range=None, **fields):
    sequence = make_sequence(ground_truth, **fields)
    status = np.array([int(code) for code in codes or "3" * len(ground_truth)])
    results = [
        Result(starts.get_ope_starts(sequence)[0], index, np.array(run, float), status)
        for index, run in enumerate(runs)
    ]
    return score_results(Dataset("test", layout, (sequence,)), PROTOCOLS[protocol], {"a": results}, eao_range).metrics


def test_perfect_tracker_scores_20_of_21():
    metrics = compute_metrics("otb", [BOX] * 3, [BOX] * 3)
    assert metrics == {
        "success_auc": pytest.approx(20 / 21),
        "precision_20px": 1,
        "norm_precision": 1,
        "mean_iou": 1,
        "center_error": 0,
    }


@pytest.mark.parametrize(
    ("layout", "fields", "success", "precision"),
    [
        ("uav123", {}, 2 / 4, 3 / 4),
        ("own", {}, 2 / 3, 2 / 3),
        ("lasot", {"absent": np.array([0, 0, 1, 0], bool)}, 2 / 4, 2 / 4),
    ],
)
def test_each_benchmark_has_its_rule_for_absent_frames(layout, fields, success, precision):
    metrics = compute_metrics(layout, [BOX, BOX, NAN, BOX], [BOX, BOX, BOX, FAR], **fields)
    assert (metrics["success_auc"], metrics["precision_20px"]) == pytest.approx((success * 20 / 21, precision))


def test_otb_replaces_the_first_row_and_repeats_over_bad_ones():
    assert compute_metrics("otb", [BOX] * 4, [FAR, NAN, HALF, [0, 0, 0, 0]])["mean_iou"] == 0.75


def test_got10k_pools_frames_drops_the_first_and_moves_boxes_into_the_image():
    ground_truth = [BOX, BOX, BOX, [0, 0, 20, 20], BOX]
    metrics = compute_metrics(
        "got10k",
        ground_truth,
        [FAR, HALF, FAR, [-5, 0, 20, 20], [10, 10, 12, 20]],
        absent=np.array([0, 0, 1, 0, 0], bool),
    )
    assert metrics == pytest.approx({"ao": (0.5 + 1 + 0.6) / 3, "sr50": 2 / 3, "sr75": 1 / 3})


def test_trackingnet_rounds_boxes_and_takes_trapezoids():
    metrics = compute_metrics("trackingnet", [BOX] * 2, [BOX, [10.4, 9.6, 10, 20]])
    assert metrics["success_auc"] == pytest.approx((1 + 0.525) / 2)
    assert metrics["precision_auc"] == pytest.approx((1 + 0.925) / 2)  # 5 px is the third of 21 thresholds


def test_vot_resets_by_hand():
    codes = "1" + "3" * 11 + "20000" + "1" + "3" * 12
    run = [BOX] * 17 + [HALF] * 13
    occluded = np.arange(30) // 6 == 2
    metrics = compute_metrics(
        "vot", [BOX] * 30, run, protocol="vot-reset", codes=codes, eao_range=(13, 14), tags={"occlusion": occluded}
    )
    assert metrics["accuracy"] == pytest.approx((2 * 1 + 3 * 0.5) / 5)
    assert (metrics["failures_total"], metrics["failures_per_100"], metrics["failures"]) == pytest.approx(
        (1, 100 / 30, 6 / 30)
    )
    # At length 13 both segments count. At 14 only the one that failed does.
    assert metrics["eao"] == pytest.approx(((11 / 12 + 0.5) / 2 + 11 / 13) / 2)


def test_undefined_metric_is_omitted():
    short = {"protocol": "vot-reset", "codes": "133"}
    assert set(compute_metrics("vot", [BOX] * 3, [BOX] * 3, **short, eao_range=(100, 356))) == {
        "failures",
        "failures_total",
        "failures_per_100",
    }
    assert "eao" not in compute_metrics("vot", [BOX] * 30, [BOX] * 30, protocol="vot-reset", codes="1" + "3" * 28 + "2")
    assert compute_metrics("vot", [BOX] * 4, [BOX] * 4, protocol="vot-unsupervised") == {
        "ao": 0.75,
        "sr50": 0.75,
        "sr75": 0.75,
    }


def test_anchored_run_fails_at_the_first_of_ten_bad_frames():
    run = [BOX] * 5 + [FAR] * 9 + [HALF] * 6 + [FAR] * 10 + [BOX] * 10
    metrics = compute_metrics("vot", [BOX] * 40, run, protocol="vot-anchors", codes="1" + "3" * 39, eao_range=(20, 22))
    assert (metrics["robustness"], metrics["accuracy"]) == pytest.approx((20 / 40, (4 + 3) / 20))
    assert metrics["eao"] == pytest.approx((7 / 20 + 7 / 21) / 2)


def test_anchors_run_both_ways():
    sequence = make_sequence([BOX] * 6, anchors=np.array([1, 0, 0, 0, -1, 0]))
    assert [(item.label, item.get_frame_indices(sequence).tolist()) for item in starts.get_anchor_starts(sequence)] == [
        ("00000000", [0, 1, 2, 3, 4, 5]),
        ("00000004", [4, 3, 2, 1, 0]),
    ]
    assert choose_protocol(Dataset("", "vot", (sequence,))).name == "vot-anchors"
    with pytest.raises(InputError, match="no anchors"):
        starts.get_anchor_starts(make_sequence([BOX]))


def test_tre_spreads_twenty_starts_over_the_allowed_frames():
    assert [item.frame for item in starts.get_tre_starts(make_sequence([BOX] * 57))] == [*range(0, 37, 2), 37]
    holed = make_sequence([BOX] * 5 + [NAN] + [BOX] * 62, no_start=((10, 19),))
    assert [item.frame for item in starts.get_tre_starts(holed)] == [0, 2, 4, 7, 9, *range(21, 48, 2), 48]
    with pytest.raises(InputError, match="tre needs"):
        starts.get_tre_starts(make_sequence([BOX] * 19))


def test_sre_perturbs_the_first_box_twelve_ways():
    assert [item.box.tolist() for item in starts.get_sre_starts(make_sequence([[30, 40, 20, 42]]))] == [
        *([28, 40, 20, 42], [32, 40, 20, 42], [30, 35, 20, 42], [30, 45, 20, 42]),
        *([28, 36, 22, 46], [30, 36, 22, 46], [28, 40, 22, 46], [30, 40, 22, 46]),
        *([32, 44, 16, 34], [31, 42, 18, 38], [29, 38, 22, 46], [28, 36, 24, 50]),
    ]
    clipped = np.array([item.box for item in starts.get_sre_starts(make_sequence([[0, 0, 100, 100]]))])
    assert clipped.min() == 0 and (clipped[:, :2] + clipped[:, 2:]).max() == 100


def score_widths(widths):
    """Sequences x seeds of results whose IoU is width / 20."""
    sequences = tuple(make_sequence([BOX] * 2, str(number)) for number in range(len(widths)))
    results = {
        item.name: [
            Result(starts.get_ope_starts(item)[0], seed, np.array([BOX, [10, 10, width, 20]]), np.full(2, 3))
            for seed, width in enumerate(row)
        ]
        for item, row in zip(sequences, widths)
    }
    return score_results(Dataset("", "got10k", sequences), PROTOCOLS["ope"], results)


def test_bootstrap_interval_matches_standard_error_and_pairing_narrows_it():
    rng = np.random.default_rng(0)
    widths = rng.uniform(4, 16, (50, 1)) + rng.normal(0, 0.1, (50, 3))
    base = score_widths(widths)
    low, high = compute_intervals(base)["ao"]
    assert high - low == pytest.approx(2 * 1.96 * (widths.mean(1) / 20).std() / 50**0.5, rel=0.15)
    assert compute_paired_difference(base, replace(base), "ao").is_noise
    assert compute_paired_difference(score_widths(widths[:, ::-1]), base, "ao").is_noise
    planted = compute_paired_difference(score_widths(widths + 0.2), base, "ao")
    assert not planted.is_noise and planted.value == pytest.approx(0.01)
