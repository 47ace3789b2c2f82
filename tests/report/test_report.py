import csv
import re
import shutil

import numpy as np
import pytest
from helpers import make_translating_sequence, write_dataset, write_file

from jaxtrack import Dataset
from jaxtrack.protocols import PROTOCOLS, Result, Start, score_results
from jaxtrack.protocols.metrics import Curve
from jaxtrack.report.plots import Line, plot_curves
from jaxtrack.report.ranking import choose_ranking_metric, rank_trackers
from jaxtrack.report.tables import Table, as_csv, as_latex, as_markdown

HOSTILE = "=<img src=x onerror=a()> $\\bad{$ _50% & [x]|"


def test_names_are_escaped_in_tables():
    table = Table(["name", "value"], [[HOSTILE, "-0.5"]])
    assert list(csv.reader(as_csv(table).splitlines()))[1] == ["'" + HOSTILE, "-0.5"]
    assert r"\$\textbackslash{}bad\{\$ \_50\% \& {[}x{]}\textbar{} & -0.5" in as_latex(table)
    assert r"=\<img src=x onerror=a()\> \$\\bad{\$ \_50% \& \[x\]\| | -0.5 |" in as_markdown(table)


def test_report_of_runs_and_imported_results(cli, tmp_path):
    data = write_dataset(
        tmp_path / "data",
        make_translating_sequence(HOSTILE, 24, (128, 96)),
        make_translating_sequence("b", 24, (128, 96), seed=1),
    )
    write_file(data / "b" / "attributes.txt", "fast\n")
    runs = {
        "one": [],
        "two": ["--set=radius=1"],
        "reset": ["--protocol=vot-reset"],
        "free": ["--protocol=vot-unsupervised"],
    }
    for name, options in runs.items():
        cli("eval", data, "--tracker", "wisard", *options, "--out", tmp_path / name)
    imported = shutil.copytree(tmp_path / "one" / "results", tmp_path / f"_{HOSTILE}")
    write_file(imported / "b.txt", "100,70,20,20\n" * 24)
    output_directory = write_file(tmp_path / "report" / "notes.txt", "mine").parent
    cli("report", *(tmp_path / name for name in runs), imported, "--out", output_directory)

    page = (output_directory / "index.html").read_text()
    assert "<img src=x" not in page and "&lt;img src=x" in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)"', page))
    figures = [
        "Success",
        "Precision",
        "Expected average overlap",
        "Accuracy and robustness",
        "Overlap without resets",
        "Error per frame",
    ]
    assert all(f'alt="{figure}"' in page for figure in figures) and "frame 1, lost here" in page
    assert all((output_directory / link).is_file() for link in re.findall(r'href="([^#"]+)"', page))
    ranking = list(csv.reader(next(output_directory.glob("tables/1-*ranking.csv")).read_text().splitlines()))
    assert ranking[1][:2] == ["wisard (one)", "0.952"] and len(ranking) == 4
    assert (
        next(output_directory.glob("tables/1-*attributes.csv")).read_text().splitlines()[1].startswith("fast,1,0.952")
    )
    grid = list(csv.DictReader(next(output_directory.glob("tables/1-*ope-sequences.csv")).read_text().splitlines()))
    assert (grid[-1]["wisard (one)"], grid[-1][f"_{HOSTILE}"]) == ("2", "1")
    assert (output_directory / "notes.txt").read_text() == "mine"

    foreign_page = write_file(tmp_path / "site" / "index.html", "<p>mine</p>")
    assert "already exists" in cli.error("report", tmp_path / "one", "--out", foreign_page.parent)
    assert "--data" in cli.error("report", imported, "--out", output_directory)


def test_demo(cli, tmp_path):
    printed = cli("demo", "--count", 2, "--tracker", "template", "--out", tmp_path)
    assert re.search(r"template +0\.\d{3}", printed) and "Ranking" in (tmp_path / "index.html").read_text()
    assert sorted(path.name for path in (tmp_path / "overlays").iterdir()) == ["look-alikes-1.mp4", "occlusion-0.mp4"]


def read_table(directory, pattern):
    return list(csv.reader(next(directory.glob(f"tables/{pattern}.csv")).read_text().splitlines()))


def test_summary_spans_datasets_with_differences_from_a_baseline(cli, tmp_path):
    runs = []
    for data_name, seed in [("first", 0), ("second", 2)]:
        sequences = (make_translating_sequence(f"s{index}", seed=seed + index) for index in range(2))
        data = write_dataset(tmp_path / data_name, *sequences)
        write_file(data / "s0" / "attributes.txt", "OCC\n")
        cli(
            "eval",
            data,
            "--tracker=wisard",
            "--tracker=wisard,radius=1,name=narrow",
            "--out",
            tmp_path / f"{data_name}-runs",
        )
        runs += sorted((tmp_path / f"{data_name}-runs").iterdir())
    cli("report", *runs, "--name=wisard=ours", "--baseline=narrow", "--out", tmp_path / "report")
    header, best, baseline = read_table(tmp_path / "report", "summary")
    assert [cell.split()[0] for cell in header] == ["Tracker", "first", "From", "second", "From", "Speed"]
    assert (best[0], best[1], best[3], baseline[0], baseline[2]) == ("ours", "0.952", "0.952", "narrow", "")
    value, low, high = map(float, re.findall(r"[-+][\d.]+", best[2]))
    assert (
        value == pytest.approx(0.952 - float(baseline[1]), abs=0.002) and 0 < low <= value <= high and int(best[5]) > 0
    )
    assert r"\textbf{0.952}" in (tmp_path / "report" / "tables" / "summary.tex").read_text()
    page = (tmp_path / "report" / "index.html").read_text()
    parts = "<b>0.952</b>", "Occlusion (OCC)", "Trackers on the same frames", 'alt="Overlap and confidence 1"'
    assert all(part in page for part in parts) and "max-height" not in page
    assert not any(b"/Type3" in path.read_bytes() for path in tmp_path.glob("report/figures/*.pdf"))
    assert "unknown baseline" in cli.error("report", *runs, "--baseline=none", "--out", tmp_path / "report")
    (tmp_path / "empty").mkdir()
    assert "--sequences" not in cli.error("report", *runs, tmp_path / "empty", "--out", tmp_path / "report")


def test_tracker_without_failures_ranks_first_although_it_has_no_eao():
    sequence = make_translating_sequence()
    dataset = Dataset("short", "vot", (sequence,), eao_range=(20, 30))
    statuses = {"fails": [1, 3, 2, 0, 0, 0, 0, 1, 2, 0, 0, 0], "perfect": [1] + [3] * 11}
    group = {
        name: score_results(
            dataset,
            PROTOCOLS["vot-reset"],
            {"slide": [Result(Start(0, sequence.boxes[0]), 0, sequence.boxes, np.array(status))]},
        )
        for name, status in statuses.items()
    }
    assert ["eao" in scores.metrics for scores in group.values()] == [True, False]
    assert list(rank_trackers(group, choose_ranking_metric(group))) == ["perfect", "fails"]


def test_twenty_curves_differ_in_style_and_the_legend_covers_none():
    figure = plot_curves(
        "", "", "", [Line(f"tracker {index} [0.500]", index, Curve([0, 1], [1, 0])) for index in range(20)]
    )
    figure.draw_without_rendering()
    (axes,), (legend,) = figure.axes, figure.legends
    assert len({(line.get_color(), line.get_linestyle()) for line in axes.lines}) == 20
    assert not legend.get_window_extent().overlaps(axes.get_tightbbox())
