"""The plots that a protocol defines."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from jaxtrack.protocols import METRICS
from jaxtrack.protocols.metrics import Curve, Summary
from jaxtrack.report.grouping import Group
from jaxtrack.report.page import Part
from jaxtrack.report.plots import Line, plot_curves, plot_points
from jaxtrack.report.tables import format_metric

_SENSITIVITY = 30  # VOT's S: robustness is the probability of tracking this many frames without a failure


class _CurveLabels(NamedTuple):
    title: str
    x: str
    y: str
    metric: str  # shown in the legend


_ABOVE = "Fraction of frames above it"
_WITHIN = "Fraction of frames within it"
_CURVES = {
    "success": _CurveLabels("Success", "Overlap threshold", _ABOVE, "success_auc"),
    "precision": _CurveLabels("Precision", "Center error threshold (px)", _WITHIN, "precision_20px"),
    "norm_precision": _CurveLabels("Normalized precision", "Normalized error threshold", _WITHIN, "norm_precision"),
    "overlap": _CurveLabels("Overlap without resets", "Overlap threshold", _ABOVE, "ao"),
    "eao": _CurveLabels("Expected average overlap", "Sequence length", "Expected overlap", "eao"),
    "precision_recall": _CurveLabels("Precision and recall", "Tracking recall", "Tracking precision", "f_score"),
    "f_score": _CurveLabels("F-score", "Fraction of frames above the confidence threshold", "F-score", "f_score"),
}


def plot_metric_curve(curve: str, summaries: Mapping[str, Summary], styles: dict[str, int], title: str = "") -> Figure:
    """The legend is sorted by the curve's metric, or keeps the order of `summaries` if one lacks it."""
    labels = _CURVES[curve]
    names = list(summaries)
    if all(labels.metric in summary.metrics for summary in summaries.values()):
        names.sort(key=lambda name: -METRICS[labels.metric].sign * summaries[name].metrics[labels.metric])
    values = {name: format_metric(labels.metric, summaries[name].metrics.get(labels.metric)) for name in names}
    lines = [Line(f"{name} [{values[name]}]", styles[name], summaries[name].curves[curve]) for name in names]
    return plot_curves(title or labels.title, labels.x, labels.y, lines, logarithmic=curve == "eao")


def _plot_accuracy_and_robustness(group: Group, styles: dict[str, int]) -> Figure:
    has_resets = next(iter(group.values())).protocol.reset_rule

    def get_point(metrics: dict[str, float]) -> Curve:
        robustness = np.exp(-_SENSITIVITY * metrics["failures_per_100"] / 100) if has_resets else metrics["robustness"]
        return Curve(np.array([robustness]), np.array([metrics.get("accuracy", np.nan)]))

    x_label = f"Probability of {_SENSITIVITY} frames without a failure" if has_resets else "Robustness"
    lines = [Line(name, styles[name], get_point(scores.metrics)) for name, scores in group.items()]
    return plot_points("Accuracy and robustness", x_label, "Accuracy", lines)


def make_plots(group: Group, styles: dict[str, int]) -> Part:
    summaries = {name: scores.compute_summary() for name, scores in group.items()}
    curves = next(iter(summaries.values())).curves
    figures = {_CURVES[curve].title: plot_metric_curve(curve, summaries, styles) for curve in curves}
    if "eao" in curves:
        figures["Accuracy and robustness"] = _plot_accuracy_and_robustness(group, styles)
    return Part("Plots", figures=figures)
