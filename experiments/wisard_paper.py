"""The WiSARD paper's Table 2 and Figure 3, with our searched parameters and wisard-auto beside the paper's figures."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxtrack import Options, evaluate, load_dataset, load_tracker, score
from jaxtrack.report.page import Part, Section, write_page
from jaxtrack.report.plots import Line, plot_error_per_frame
from jaxtrack.report.sequences import compute_error_curve
from jaxtrack.report.tables import Table, as_markdown
from jaxtrack.runs.registry import load_configured_trackers
from jaxtrack.runs.speed import load_into_memory, measure_speed
from jaxtrack.runtime.process import set_up_process
from jaxtrack.studies.per_sequence import search_per_sequence
from jaxtrack.studies.search import SearchConfig

# MILTrack's, the default and the tuned center errors in pixels, and the tuned tracker's frames per second.
PAPER = {
    "sylv": (11, 22, 8, 87),
    "david": (23, 11, 8, 22),
    "faceocc": (27, 27, 12, 17),
    "faceocc2": (20, 16, 9, 28),
    "tiger1": (16, 33, 11, 45),
    "tiger2": (18, 21, 10, 43),
    "dollar": (15, 4, 4, 21),
}
COLUMNS = "MILTrack", "Default", "Paper's tuning", "Searched on the clip", "wisard-auto"
SEARCH_SEEDS = 2
SEEDS = range(2, 7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Babenko's clips, with MILTrack's result files")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--trials", type=int, default=96, help="for each clip")
    options = parser.parse_args()
    set_up_process()
    dataset = load_dataset(options.data).select(PAPER)
    wisard = load_tracker("wisard")
    outcome = search_per_sequence(
        wisard,
        dataset,
        options.out / "search",
        SearchConfig(options.trials, seeds=SEARCH_SEEDS),
        Options(progress=True),
    )
    measurements = []
    panels = {}
    for name in PAPER:
        clip = dataset.select([name])
        (tuned,) = load_configured_trackers([], [Path(__file__).with_name("wisard") / f"{name}.toml"])
        trackers = wisard, tuned, wisard.with_settings(**outcome.settings[name]), load_tracker("wisard-auto")
        scores = [score(clip, options.data), *(evaluate(item, clip, seeds=SEEDS) for item in trackers)]
        panels[name] = [
            Line(label, style, compute_error_curve(item, clip.sequences[0]))
            for style, (label, item) in enumerate(zip(COLUMNS, scores))
        ]
        first_frames = [replace(item, boxes=item.boxes[:100]) for item in load_into_memory(clip)]
        measurements.append(
            [*(item.metrics["center_error"] for item in scores), measure_speed(tuned, first_frames).fps_single]
        )

    def format_row(name: str, actual: np.ndarray, published: np.ndarray) -> list[str]:
        stated = [f" ({item:.3g})" for item in published]
        errors = [f"{item:.1f}{beside}" for item, beside in zip(actual[:-1], [*stated[:3], "", ""])]
        return [name, *errors, f"{actual[-1]:,.0f}{stated[3]}"]

    rows = [
        *map(format_row, PAPER, measurements, PAPER.values()),
        format_row("Mean", np.mean(measurements, 0), np.mean(list(PAPER.values()), 0)),
    ]
    table = Table(["Clip", *COLUMNS, "fps, paper's tuning"], rows)
    note = "Mean center error in pixels over 5 seeds that the search never saw. The paper's figures are in brackets."
    parts = [Part("Table 2", table=table), Part("Figure 3", figures={"Center error": plot_error_per_frame(panels)})]
    write_page(options.out, "The WiSARD paper", [Section(dataset.label, [note], parts)])
    print(as_markdown(table))


if __name__ == "__main__":
    main()
