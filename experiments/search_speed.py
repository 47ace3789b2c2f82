"""What a search saves: its time beside one `eval` command for each trial, and the frames that early dropping spares."""

import argparse
import csv
from pathlib import Path
from tempfile import TemporaryDirectory

from environments import time_command

TRIALS = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--tracker", default="wisard")
    parser.add_argument("--seed", default="0", help="of the sampler")
    options = parser.parse_args()
    common = options.data, "--tracker", options.tracker
    with TemporaryDirectory() as temporary_directory:

        def run_search(name: str, *extra_arguments: str) -> tuple[float, dict, list[dict[str, str]]]:
            output_directory = Path(temporary_directory, name)
            seconds, result = time_command(
                "search",
                *common,
                "--trials",
                TRIALS,
                "--seed",
                options.seed,
                *extra_arguments,
                "--out",
                output_directory,
                "--json",
            )
            return seconds, result, list(csv.DictReader((output_directory / "trials.csv").read_text().splitlines()))

        _, dropping, dropped = run_search("dropping")  # this one also fills the compile cache
        seconds, full, trials = run_search("full", "--no-drop-early")
        evals = 0.0
        for trial in trials:
            changes = [f"--set={name}={trial[name]}" for name in full["settings"]]
            eval_seconds, result = time_command(
                "eval", *common, *changes, "--out", Path(temporary_directory, trial["trial"]), "--json"
            )
            assert result["metrics"][full["metric"]] == float(trial[full["metric"]]), "a trial differs from its eval"
            evals += eval_seconds
    frames = [sum(int(trial["frames"]) for trial in item) for item in (dropped, trials)]
    print(f"{TRIALS} trials: {seconds:.0f} s; as many evals: {evals:.0f} s; ratio {seconds / evals:.2f}")
    print(f"best {full['metric']}: {full['search_score']:.3f} in full, and {dropping['search_score']:.3f}", end=" ")
    print(f"with early dropping, on {frames[0] / frames[1]:.1%} of the frames")


if __name__ == "__main__":
    main()
