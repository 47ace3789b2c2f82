"""A separate search for each sequence, as the WiSARD paper did manually. Its results are tuned on the test clips."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxtrack.datasets import Dataset
from jaxtrack.engine import Options
from jaxtrack.protocols.bootstrap import compute_paired_difference
from jaxtrack.protocols.scoring import is_scorable
from jaxtrack.report.page import Part, Section, check_page_directory, write_page
from jaxtrack.report.tables import Table, format_metric
from jaxtrack.runtime.distributed import is_primary_process
from jaxtrack.studies.search import SearchConfig, run_search
from jaxtrack.studies.search_page import SearchOutcome
from jaxtrack.tracker import Tracker

_FINALISTS = 12


def search_per_sequence(
    tracker: Tracker, dataset: Dataset, out: str | Path, config: SearchConfig, options: Options = Options()
) -> SearchOutcome:
    """Run `config.trials` trials for each sequence, in `out`/sequences/NAME. The outcome's settings are by sequence."""
    out = Path(out).expanduser()
    names = [sequence.name for sequence in dataset.sequences if is_scorable(sequence)]
    check_page_directory(out)
    config = replace(config, finalists=max(config.finalists, _FINALISTS))
    results = {
        name: run_search(tracker, dataset.select([name]), out / "sequences" / name, config, options)
        for name in names or [dataset.sequences[0].name]  # with no scorable sequence, the search raises the error
    }
    first = results[names[0]].outcome
    tuned, default = (
        replace(
            parts[0],
            dataset=dataset.select(names),
            results={name: part.results[name] for name, part in zip(names, parts)},
        )
        for parts in zip(*((result.tuned, result.default) for result in results.values()))
    )
    outcome = SearchOutcome(
        first.metric,
        {name: result.outcome.settings for name, result in results.items()},
        float(np.mean([result.outcome.search_score for result in results.values()])),
        tuned.metrics.get(first.metric),
        default.metrics.get(first.metric),
        compute_paired_difference(tuned, default, first.metric),
        "tuned on each test clip, so not a test score"
        + (f"; with {tuned.repetitions} fresh seeds" if tracker.stochastic else ""),
        sum(result.outcome.trials for result in results.values()),
    )
    rows = [
        [name, *(format_metric(first.metric, value) for value in (result.score, result.default_score)), result.summary]
        for name, (result, *_) in results.items()
    ]
    table = Part("Best trials", table=Table(["Sequence", "Tuned on it", "Default", "Settings"], rows))
    if is_primary_process():
        write_page(out, "Search", [Section(f"{tracker.name} on {dataset.label}", [outcome.verdict], [table])])
    return outcome
