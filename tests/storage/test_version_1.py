"""Files stored by commit 410250f open, score and resume. tests/fixtures/make_version_1.py wrote them."""

import csv
import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import read_tree
from tiny_trunk import TinyTrunk

import wisard_jax
from dawn_jax.serialization import load_model
from dawn_jax.training import read_recipe, train
from dawn_jax.training.checkpoints import Checkpoints
from dawn_jax.trunks import TRUNKS
from jaxtrack import InputError, evaluate, load_dataset, load_tracker, setting

FIXTURES = Path(__file__).parents[1] / "fixtures" / "version_1"
SEARCH = "search", "data", "--tracker=wisard", "--space=space.toml", "--trials=6", "--population=3", "--out"
FULL_MODEL = "ablation/models/44136fa355-seed0"  # what partial-training becomes


@pytest.fixture(autouse=True)
def enter_fixture_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "version_1"))
    monkeypatch.setitem(TRUNKS, "tiny", TinyTrunk)


def read_trials(directory):
    return list(csv.DictReader(Path(directory, "trials.csv").read_text().splitlines()))


def test_run_scores_exports_and_resumes(cli):
    expected = read_tree(Path("run/results"))
    metrics = cli.json("score", "data", "run")["metrics"]
    assert metrics["mean_iou"] == 1
    cli("export", "run", "--format=pysot", "--data=data")
    cli("report", "run", "--data=data", "--out=report")
    shutil.rmtree("run/results/left")
    assert cli.json("eval", "data", "--tracker=wisard", "--seeds=2", "--out=run")["metrics"] == metrics
    assert read_tree(Path("run/results")) == expected


@pytest.mark.parametrize(
    ("weights", "run"),
    [
        ("correlation.safetensors", "correlation-run"),
        ("rpn.safetensors", "rpn-run"),
        (FULL_MODEL, "ablation/runs/base/data1/seed0"),
    ],
)
def test_weights_keep_their_digest_and_boxes(cli, weights, run):
    assert load_model(weights).compute_digest() == json.loads(Path(run, "run.json").read_text())["weights_sha256"]
    path = Path(run, "results", "left.txt")
    expected = np.loadtxt(path, delimiter=",")
    path.unlink()
    cli("eval", "data", "--tracker=dawn", "--weights", weights, "--out", run)
    np.testing.assert_allclose(np.loadtxt(path, delimiter=","), expected, atol=0.01)


def test_finished_search_keeps_its_trials(cli):
    expected = read_trials("search")
    assert cli.json(*SEARCH, "search")["trials"] == 6
    assert [{key: trial[key] for key in expected[0]} for trial in read_trials("search")] == expected


def test_partial_search_resumes(cli):
    assert cli.json(*SEARCH, "partial-search")["trials"] == 6
    thresholds = [trial["threshold"] for trial in read_trials("partial-search")]
    assert sorted(thresholds) == sorted(trial["threshold"] for trial in read_trials("search"))


def test_ablation_reuses_its_models_and_runs(cli, monkeypatch):
    monkeypatch.setattr(Checkpoints, "save", lambda *arguments: pytest.fail("a model was trained again"))
    models = sorted(Path("ablation/models").iterdir())
    results = {path: path.stat().st_mtime_ns for path in Path("ablation/runs").glob("*/*/*/results/*")}
    rows = cli.json("ablate", "study.toml", "--out=ablation")["rows"]
    assert [row["variant"] for row in rows] == ["base", "short", "loose"]
    assert sorted(Path("ablation/models").iterdir()) == models
    assert len(results) == 6 and results == {path: path.stat().st_mtime_ns for path in results}


def test_partial_training_resumes_to_the_weights_of_an_uninterrupted_run(cli):
    cli("train", "recipe.toml", "--data=data", "--out=partial-training")
    halfway, actual, expected = (
        np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(load_model(path).variables["params"])])
        for path in (FIXTURES / "partial-training", "partial-training", FULL_MODEL)
    )
    assert np.abs(actual - expected).mean() < 0.02 * np.abs(halfway - expected).mean()


def test_damaged_weights_of_a_finished_training_run_are_restored(cli):
    expected = load_model(FULL_MODEL).compute_digest()
    Path(FULL_MODEL, "weights.safetensors").write_bytes(b"truncated")
    cli("train", "recipe.toml", "--data=data", "--out", FULL_MODEL)
    assert load_model(FULL_MODEL).compute_digest() == expected


def test_prepared_dataset_scores_as_its_source(cli, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(Path("prepared").resolve()))
    result = cli.json("eval", "tfds:data/test", "--tracker=wisard", "--seeds=2", "--out=prepared-run")
    assert result["metrics"] == cli.json("score", "data", "run")["metrics"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ExtendedSettings(wisard_jax.Settings):
    added: float = setting(0.5, "a setting of a later release", 0, 1)


def load_extended_wisard(**settings):
    return replace(load_tracker("wisard"), settings=ExtendedSettings(**settings))


def test_added_setting_does_not_break_runs_or_searches():
    dataset = load_dataset("data")
    assert evaluate(load_extended_wisard(), dataset, out=Path("run"), seeds=2).metrics["mean_iou"] == 1
    with pytest.raises(InputError, match=r"settings.added is 0.5, but 0.7 was requested"):
        evaluate(load_extended_wisard(added=0.7), dataset, out=Path("run"), seeds=2)


def test_added_recipe_key_does_not_break_training_runs():
    """Version 1 has no `clips.closed_loop_share`."""
    stored = json.loads(Path(FULL_MODEL, "training.json").read_text())["recipe"]["clips"]
    assert "closed_loop_share" not in stored
    datasets = [load_dataset("data", training=True)]
    expected = load_model(FULL_MODEL).compute_digest()
    assert train(read_recipe(Path("recipe.toml")), datasets, Path(FULL_MODEL)).compute_digest() == expected
    with pytest.raises(InputError, match=r"recipe.clips.rotation_share is 0.0, but 0.5 was requested"):
        train(read_recipe(Path("recipe.toml"), ["clips.rotation_share=0.5"]), datasets, Path(FULL_MODEL))
