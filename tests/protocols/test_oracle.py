"""Published trackers' raw results must get the scores that the benchmarks' own rules give."""

import csv

import pytest

from jaxtrack import load_dataset, score

_METRIC_NAMES = {
    "accuracy_pooled": "accuracy",
    "unsupervised_ao_pooled": "ao",
    "norm_precision_0.2": "norm_precision",
    "centre_error_interpolated": "center_error",
    "centre_error_keyframes_only": "center_error_keyframes",
    "failures_tag_weighted": "failures",
    "robustness_per_100_frames": "failures_per_100",
}


def test_every_expected_row(shared):
    oracle = shared / "oracle"
    datasets = {}
    scored = {}
    checked = 0
    for row in csv.DictReader((oracle / "EXPECTED.tsv").read_text().splitlines(), delimiter="\t"):
        benchmark, tracker, evaluator, metric, value = row.values()
        counts_failures = metric in ("failures_tag_weighted", "failures_total", "robustness_per_100_frames")
        if evaluator not in ("official-rules", "paper-rules") and not counts_failures:
            continue
        key = benchmark, tracker, "vot-unsupervised" if metric.startswith("unsupervised") else None
        if benchmark not in datasets:
            datasets[benchmark] = load_dataset(oracle / benchmark)
        if key not in scored:
            scored[key] = score(datasets[benchmark], oracle / benchmark / "results" / tracker, protocol=key[2])
        metrics = scored[key].metrics
        if benchmark == "babenko":
            clip, metric = metric.split("_", 1)
            metrics = scored[key].sequences[clip]
        assert metrics[_METRIC_NAMES.get(metric, metric)] == pytest.approx(float(value), abs=0.00005), row
        checked += 1
    assert checked == 46


def test_miltrack_beside_the_frames_scores_the_papers_column(unpack_benchmark, cli):
    data = unpack_benchmark("babenko") / "babenko"
    errors = {name: round(item["center_error"]) for name, item in cli.json("score", data, data)["sequences"].items()}
    assert errors == {"sylv": 11, "david": 23, "faceocc": 27, "faceocc2": 20, "tiger1": 16, "tiger2": 18, "dollar": 15}


def test_subset_is_labeled_and_wrong_protocol_is_rejected(shared, cli):
    vot = shared / "oracle" / "vot2017"
    result = cli.json("score", vot / "annotations", vot / "results" / "SiamFC" / "baseline", "--sequences", "bag,ball1")
    assert result["dataset"] == "VOT2017 subset (2 of 60 sequences)" and "pixel-counting" in result["rules"]
    assert "resets" in cli.error(
        "score", vot, vot / "results" / "SiamFC" / "baseline", "--protocol", "vot-unsupervised"
    )
    assert "eao" not in cli.json("score", vot, vot / "results" / "SiamFC" / "unsupervised")["metrics"]


@pytest.mark.parametrize(("tracker", "min_auc"), [("dawn-rpn", 0.7), ("dawn-lite", 0.6), ("dawn", 0.6)])
def test_pretrained_models_track_real_video(unpack_benchmark, cli, tmp_path, tracker, min_auc):
    data = unpack_benchmark("otb/Deer", "otb/Crossing") / "otb"
    assert (
        cli.json("eval", data, "--sequences", "Deer,Crossing", "--tracker", tracker, "--out", tmp_path)["metrics"][
            "success_auc"
        ]
        > min_auc
    )
