"""Scores by attribute: a table, and the benchmark's main curve on the sequences that have each."""

import numpy as np
from matplotlib.figure import Figure

from jaxtrack.protocols import METRICS, Scores
from jaxtrack.protocols.vot import TAGS
from jaxtrack.report.curves import plot_metric_curve
from jaxtrack.report.grouping import Group
from jaxtrack.report.page import Part
from jaxtrack.report.tables import Table, find_best_cells, format_metric

_MAX_PLOTS = 20
_TITLES = {
    "ARC": "Aspect ratio change",
    "AS": "Adversarial samples",
    "BC": "Background clutter",
    "CM": "Camera motion",
    "DEF": "Deformation",
    "FCM": "Fast camera motion",
    "FM": "Fast motion",
    "FOC": "Full occlusion",
    "IPR": "In-plane rotation",
    "IV": "Illumination variation",
    "LR": "Low resolution",
    "MB": "Motion blur",
    "MS": "Modality switch",
    "OCC": "Occlusion",
    "OPR": "Out-of-plane rotation",
    "OV": "Out of view",
    "POC": "Partial occlusion",
    "ROT": "Rotation",
    "SOB": "Similar objects",
    "SV": "Scale variation",
    "TC": "Thermal crossover",
    "VC": "Viewpoint change",
    "camera_motion": "Camera motion",
    "illum_change": "Illumination change",
    "motion_change": "Motion change",
    "size_change": "Size change",
}


def _spell_out(code: str) -> str:
    return f"{_TITLES[code]} ({code})" if code in _TITLES else code


def _make_tag_failures(group: Group) -> Part:
    def format_totals(scores: Scores, name: str) -> list[str]:
        return [f"{value:g}" for value in np.round(scores.sums[name].sum(0), 2)]

    columns = [
        [*map(_spell_out, TAGS), "no tag"],
        format_totals(next(iter(group.values())), "tag_frames"),
        *(format_totals(scores, "tag_failures") for scores in group.values()),
    ]
    table = Table(["Tag", "Frames", *group], list(map(list, zip(*columns))))
    return Part("Attributes", "Failures on the frames with each tag.", table)


def make_attribute_parts(group: Group, metric: str, styles: dict[str, int]) -> list[Part]:
    first = next(iter(group.values()))
    if first.protocol.reset_rule and any(sequence.tags for sequence in first.scored):
        return [_make_tag_failures(group)]
    attribute_sets = [
        {*sequence.attributes, *(tag for tag, flags in sequence.tags.items() if flags.any())} - {"key_frame"}
        for sequence in first.scored
    ]
    rows = []
    figures: dict[str, Figure] = {}
    for attribute in sorted(set().union(*attribute_sets), key=_spell_out):
        weights = np.array([attribute in attributes for attributes in attribute_sets], float)
        summaries = {name: scores.compute_summary(weights) for name, scores in group.items()}
        formatted = [format_metric(metric, summary.metrics.get(metric)) for summary in summaries.values()]
        rows.append([_spell_out(attribute), f"{weights.sum():.0f}", *formatted])
        if len(figures) < _MAX_PLOTS:
            title = f"{_spell_out(attribute)}: {weights.sum():.0f} of {len(weights)}"
            curve = next(iter(first.compute_summary().curves))
            figures[f"Attribute {len(rows)} {attribute}"] = plot_metric_curve(curve, summaries, styles, title)
    by_attribute = [list(column) for column in zip(*rows)][2:]
    best = find_best_cells(by_attribute, dict.fromkeys(range(len(rows)), METRICS[metric].sign))
    table = Table(["Attribute", "Sequences", *group], rows, frozenset((row, tracker + 2) for tracker, row in best))
    text = f"{METRICS[metric].title} on the sequences that have each attribute or tag."
    return [Part("Attributes", text, table, figures)] if rows else []
