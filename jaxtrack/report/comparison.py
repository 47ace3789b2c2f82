"""The report, which compares any number of runs and imported results."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from jaxtrack.datasets import Dataset
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.protocols import EaoRange
from jaxtrack.report.attributes import make_attribute_parts
from jaxtrack.report.curves import make_plots
from jaxtrack.report.grouping import Group, group_results
from jaxtrack.report.page import Section, check_page_directory, write_page
from jaxtrack.report.ranking import choose_ranking_metric, get_group_title, make_ranking, make_summary, rank_trackers
from jaxtrack.report.sequences import make_sequence_parts


def _make_section(group: Group, styles: dict[str, int]) -> Section:
    metric = choose_ranking_metric(group)
    group = rank_trackers(group, metric)
    names_by_note = defaultdict(list)
    for name, scores in group.items():
        for note in scores.all_notes:
            names_by_note[note].append(name)
    rules = next(iter(group.values())).scorer.description
    text = [f"{rules}.", *(f"{', '.join(names)}: {note}." for note, names in names_by_note.items())]
    parts = [
        make_ranking(group, metric),
        make_plots(group, styles),
        *make_attribute_parts(group, metric, styles),
        *make_sequence_parts(group, styles),
    ]
    return Section(get_group_title(group), text, parts)


def write_report(
    paths: Iterable[str | Path],
    out: str | Path,
    *,
    datasets: Sequence[Dataset] = (),
    protocol: str | None = None,
    eao_range: EaoRange | None = None,
    baseline: str | None = None,
    names: Mapping[str, str] = {},
) -> Path:
    """Write a page that compares runs and other trackers' result directories, and return its path.

    Args:
        paths: Run directories and result directories.
        out: The directory of the page, its figures and its tables.
        datasets: Needed only for data that no run was made on, or that has moved.
        protocol: Of `datasets` that no run was made on. By default, the benchmark's own.
        eao_range: The sequence lengths that EAO averages over.
        baseline: The name of the tracker that the summary gives paired differences from.
        names: New names, by directory or by current name.

    Raises:
        InputError: Results are missing or malformed, or `out` holds another page.
    """
    directory = Path(out).expanduser()
    check_page_directory(directory)
    groups = group_results((Path(path).expanduser() for path in paths), datasets, protocol, eao_range, names)
    if not groups:
        raise InputError("no run to report")
    styles = {name: index for index, name in enumerate(dict.fromkeys(name for group in groups for name in group))}
    if baseline is not None and baseline not in styles:
        raise make_unknown_name_error("baseline", baseline, styles)
    sections = [_make_section(group, styles) for group in groups]
    return write_page(directory, "Tracker comparison", sections, [make_summary(groups, baseline)])
