import csv
import json
import subprocess
from dataclasses import replace

import pytest
from helpers import JAXTRACK, kill_command_when, make_translating_sequence, write_dataset, write_file


def read_trials(output_directory):
    return list(csv.DictReader((output_directory / "trials.csv").read_text().splitlines()))


def test_grid_search_finds_planted_optimum_and_trial_equals_eval(cli, synthetic_data, tmp_path):
    space = write_file(tmp_path / "space.toml", "radius = [1, 6]\nthreshold = {low = 0.4, high = 0.7, step = 0.3}\n")
    common = "--tracker", "wisard", "--seeds", 2
    result = cli.json(
        "search",
        synthetic_data,
        *common,
        "--space",
        space,
        "--sampler",
        "grid",
        "--no-drop-early",
        "--out",
        tmp_path / "search",
    )
    assert {(item["radius"], item["threshold"]) for item in read_trials(tmp_path / "search")} == {
        (r, t) for r in "16" for t in ("0.4", "0.7")
    }
    assert (
        result["settings"]["radius"] == 6
        and "5 fresh seeds" in result["basis"]
        and result["score"] != result["search_score"]
    )
    again = cli.json(
        "eval", synthetic_data, "--config", tmp_path / "search" / "best.toml", "--seeds", 2, "--out", tmp_path / "run"
    )
    assert again["metrics"]["success_auc"] == result["search_score"]
    assert "use another output directory" in cli.error("search", synthetic_data, *common, "--out", tmp_path / "search")


def test_poor_trials_are_pruned_and_best_is_validated_on_held_out_sequences(cli, tmp_path):
    data = write_dataset(
        tmp_path / "data",
        *(make_translating_sequence(f"s{number}", 8, step=(1 + number % 4, 1), seed=number) for number in range(12)),
    )
    result = cli.json(
        "search", data, "--tracker", "template", "--trials", 20, "--metric", "center_error", "--out", tmp_path / "out"
    )
    frames = {
        state: {int(item["frames"]) for item in read_trials(tmp_path / "out") if item["state"] == state}
        for state in ("complete", "dropped")
    }
    assert (
        frames["complete"] == {8 * 8} and max(frames["dropped"]) < 8 * 4 and "4 sequences kept out" in result["basis"]
    )
    assert result["search_score"] == min(float(item["center_error"] or "inf") for item in read_trials(tmp_path / "out"))
    assert all(part in (tmp_path / "out" / "index.html").read_text() for part in ("Progress", "Slice rate"))


def test_killed_search_resumes_in_two_processes_without_duplicate_trials(synthetic_data, tmp_path):
    arguments = [
        "search",
        synthetic_data,
        "--tracker",
        "template",
        "--trials",
        14,
        "--population",
        4,
        "--out",
        tmp_path,
    ]
    journal = tmp_path / "study.journal"
    kill_command_when(
        arguments,
        lambda: journal.exists() and journal.read_text().count('"worker"') >= 4,
    )
    with journal.open("ab") as file:
        file.write(b'{"op_code":')  # as a full disk leaves it
    (tmp_path / "study.journal.lock").symlink_to("missing")  # as a killed search of version 0.1.0 leaves it
    workers = [subprocess.Popen([JAXTRACK, *map(str, arguments), "--json"], stdout=subprocess.PIPE) for _ in range(2)]
    assert [json.loads(worker.communicate()[0])["trials"] for worker in workers] == [14, 14]
    done = read_trials(tmp_path)
    assert len({item["rate"] for item in done}) == len(done) == 14 and {item["state"] for item in done} <= {
        "complete",
        "dropped",
    }


@pytest.mark.parametrize(
    ("space", "options", "cause"),
    [
        ("raduis = [1]", [], "did you mean 'radius'"),
        ("radius = {low = 1, high = 99}", [], "[1, 64]"),
        ("radius = {low = 9, high = 3}", [], "radius"),
        ("threshold = {low = 0.1, high = 0.9}", ["--sampler=grid"], "step"),
        ("radius = [3]", ["--metric=eao"], "unknown metric"),
    ],
)
def test_invalid_search_writes_nothing(cli, synthetic_data, tmp_path, space, options, cause):
    assert cause in cli.error(
        "search",
        synthetic_data,
        "--tracker=wisard",
        "--space",
        write_file(tmp_path / "s.toml", space),
        *options,
        "--out",
        tmp_path / "out",
    )
    assert not (tmp_path / "out").exists()


def test_per_sequence_search_selects_and_labels_each_optimum(cli, tmp_path):
    quick = make_translating_sequence("quick", 8, step=(5, 1))
    data = write_dataset(
        tmp_path / "data",
        quick,
        replace(quick, name="still", boxes=quick.boxes[[0] * 8]),  # a tracker that follows the patch scores worse
    )
    space = "--space", write_file(tmp_path / "space.toml", "radius = [1, 5]"), "--sampler=grid"
    result = cli.json(
        "search", data, "--tracker=wisard", *space, "--per-sequence", "--metric=center_error", "--out", tmp_path
    )
    assert result["settings"] == {"quick": {"radius": 5}, "still": {"radius": 1}} and result["trials"] == 4
    assert 0 < result["score"] < 3 and "tuned on each test clip" in result["basis"]
    assert "radius = 5" in (tmp_path / "sequences" / "quick" / "best.toml").read_text()


@pytest.mark.parametrize("metric", ["success_auc", "center_error"])
def test_best_trial_below_the_baseline_is_not_recommended(cli, synthetic_data, tmp_path, metric):
    def get_advice(start, tried):
        space = write_file(tmp_path / "space.toml", f"radius = [{tried}]\n")
        choice = "--tracker=wisard", f"--set=radius={start}", "--sampler=grid", f"--metric={metric}"
        return cli("search", synthetic_data, *choice, "--space", space, "--out", tmp_path / str(start))

    assert "keep the starting settings" in get_advice(6, 1) and "use --config" in get_advice(1, 6)
