"""The tables that rank trackers: on one dataset, across datasets, and against a baseline."""

from jaxtrack.protocols import METRICS, Scores
from jaxtrack.protocols.bootstrap import RESAMPLES, compute_intervals, compute_paired_difference
from jaxtrack.report.grouping import Group
from jaxtrack.report.page import Part
from jaxtrack.report.tables import Table, find_best_cells, format_metric


def get_group_title(group: Group) -> str:
    first = next(iter(group.values()))
    return f"{first.dataset.label}, {first.protocol.name}"


def choose_ranking_metric(group: Group) -> str:
    """Return the primary metric, or a substitute if some tracker lacks it, as one that never fails may lack an EAO."""
    first = next(iter(group.values()))
    candidates = [first.scorer.primary_metric, "failures_total", "robustness", *METRICS]
    return next(
        (name for name in candidates if all(name in scores.metrics for scores in group.values())), candidates[0]
    )


def rank_trackers(group: Group, metric: str) -> Group:
    """Sort by `metric`, best first, and then by accuracy."""

    def get_key(name: str) -> tuple[float, float]:
        metrics = group[name].metrics
        return METRICS[metric].sign * metrics.get(metric, -METRICS[metric].sign * float("inf")), metrics.get(
            "accuracy", 0
        )

    return {name: group[name] for name in sorted(group, key=get_key, reverse=True)}


def make_ranking(group: Group, ranking_metric: str) -> Part:
    others = [name for name in METRICS if name != ranking_metric and any(name in s.metrics for s in group.values())]
    rows = []
    for name, scores in group.items():
        bounds = compute_intervals(scores).get(ranking_metric, (None, None))
        formatted = [format_metric(ranking_metric, value) for value in (scores.metrics.get(ranking_metric), *bounds)]
        formatted += [format_metric(metric, scores.metrics.get(metric)) for metric in others]
        rows.append([name, *formatted, str(scores.repetitions)])
    header = [
        "Tracker",
        METRICS[ranking_metric].title,
        "95% from",
        "to",
        *(METRICS[name].title for name in others),
        "Runs",
    ]
    signs = {1: METRICS[ranking_metric].sign} | {column: METRICS[name].sign for column, name in enumerate(others, 4)}
    text = f"Intervals are from {RESAMPLES} bootstrap samples of the sequences. n/a: the runs cannot support it."
    if ranking_metric != (primary := next(iter(group.values())).scorer.primary_metric):
        text += f" Not every tracker has an {METRICS[primary].title}, so the ranking is by {ranking_metric}."
    return Part("Ranking", text, Table(header, rows, find_best_cells(rows, signs)))


def _format_difference(scores: Scores | None, baseline: Scores | None, metric: str) -> str:
    difference = (
        compute_paired_difference(scores, baseline, metric) if scores and baseline and scores is not baseline else None
    )
    if difference is None:
        return ""
    value, *bounds = (format_metric(metric, x, signed=True) for x in (difference.value, *(difference.interval or ())))
    return f"{value} [{bounds[0]}, {bounds[1]}]" if bounds else value


def _format_speed(all_scores: list[Scores]) -> str:
    timed = [scores.timing for scores in all_scores if scores.timing]
    seconds = sum(timing.seconds for timing in timed)
    return f"{sum(timing.frame_count for timing in timed) / seconds:.0f}" if seconds else "n/a"


def make_summary(groups: list[Group], baseline: str | None) -> Part:
    """One row for each tracker, with a column for each dataset and protocol."""
    names = list(dict.fromkeys(name for group in groups for name in rank_trackers(group, choose_ranking_metric(group))))
    header = ["Tracker"]
    rows = [[name] for name in names]
    signs = {}
    for group in groups:
        metric = choose_ranking_metric(group)
        signs[len(header)] = METRICS[metric].sign
        header.append(f"{get_group_title(group)}: {METRICS[metric].title}")
        header += [f"From {baseline} [95% interval]"] if baseline in group else []
        for name, row in zip(names, rows):
            row.append(format_metric(metric, group[name].metrics.get(metric) if name in group else None))
            row += [_format_difference(group.get(name), group[baseline], metric)] if baseline in group else []
    signs[len(header)] = 1
    for name, row in zip(names, rows):
        row.append(_format_speed([group[name] for group in groups if name in group]))
    text = "The best of each column is bold. Speed is the tracker's own in its runs, without decoding or compiling:"
    text += " that of one core on a CPU, and of the batch on an accelerator."
    text += " Differences are paired, by resampling sequences." if baseline else ""
    return Part("Summary", text, Table([*header, "Speed (fps)"], rows, find_best_cells(rows, signs)))
