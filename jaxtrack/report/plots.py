"""Figures. A tracker keeps its color and line style throughout a page, and legends lie outside the axes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxtrack.arrays import Flags
from jaxtrack.protocols.metrics import Curve

_COLOR_COUNT = 10
_LEGEND_ROW_INCHES = 0.15
_LEGEND_CHARACTER_INCHES = 0.062
_PANEL_COLUMNS = 3


class Line(NamedTuple):
    label: str
    style: int
    curve: Curve


class Timeline(NamedTuple):
    """One sequence's curves over its frames."""

    overlaps: list[Line]
    confidences: list[Line]
    is_absent: Flags  # (frames,)


def get_color(style: int) -> tuple[int, ...]:
    """Return the RGB color, in [0, 255], of a tracker's lines."""
    return tuple(round(255 * value) for value in to_rgb(f"C{style % _COLOR_COUNT}"))


def _get_line_style(style: int) -> dict[str, Any]:
    return {"color": f"C{style % _COLOR_COUNT}", "linestyle": ["-", "--", ":", "-."][style // _COLOR_COUNT % 4]}


def make_axes(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((4.0, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set_xlabel(x_label, fontsize=9, parse_math=False)
    axes.set_ylabel(y_label, fontsize=9, parse_math=False)
    axes.tick_params(labelsize=8)
    axes.grid(alpha=0.3)
    return figure, axes


def add_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Add a legend below the axes, and extend `figure` to hold it."""
    entry_width = 0.55 + _LEGEND_CHARACTER_INCHES * max(map(len, labels))
    width = max(figure.get_figwidth(), entry_width)
    column_count = min(int(width // entry_width), len(labels))
    figure.set_size_inches(width, figure.get_figheight() + 0.1 + _LEGEND_ROW_INCHES * -(-len(labels) // column_count))
    location: Any = "outside lower center" if figure.get_layout_engine() else "lower center"
    # Set the labels afterward, because matplotlib parses $...$ as math and omits labels that start with _.
    legend = figure.legend(
        handles,
        ["x"] * len(labels),
        fontsize=7,
        loc=location,
        ncols=column_count,
        frameon=False,
        handlelength=2.8,
        columnspacing=1,
    )
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=label, parse_math=False)


def _plot_lines(axes: Axes, lines: Sequence[Line], width: float) -> list[Any]:
    return [axes.plot(*line.curve, linewidth=width, **_get_line_style(line.style))[0] for line in lines]


def plot_curves(title: str, x_label: str, y_label: str, lines: Sequence[Line], logarithmic: bool = False) -> Figure:
    figure, axes = make_axes(title, x_label, y_label)
    handles = _plot_lines(axes, lines, 1.4)
    axes.set(ylim=(0, 1.01), xscale="log" if logarithmic else "linear")
    axes.margins(x=0)
    add_legend(figure, handles, [line.label for line in lines])
    return figure


def plot_points(title: str, x_label: str, y_label: str, lines: Sequence[Line]) -> Figure:
    figure, axes = make_axes(title, x_label, y_label)
    handles = [
        axes.plot(
            *line.curve, "o^sD"[line.style // _COLOR_COUNT % 4], color=f"C{line.style % _COLOR_COUNT}", clip_on=False
        )[0]
        for line in lines
    ]
    axes.set(xlim=(0, 1), ylim=(0, 1))
    add_legend(figure, handles, [line.label for line in lines])
    return figure


def _make_panels(
    names: Sequence[str], y_labels: Sequence[str], lines: Sequence[Line]
) -> tuple[Figure, list[list[Axes]]]:
    """Return a stack of axes for each name. Margins are fixed, because automatic layout is slow for many axes."""
    row_count = -(-len(names) // _PANEL_COLUMNS)
    axes_height = 1.5 if len(y_labels) == 1 else 0.85
    row_height = axes_height * len(y_labels) + 0.75
    figure = Figure((4.0 * min(len(names), _PANEL_COLUMNS), row_height * row_count))
    add_legend(
        figure, [Line2D([], [], **_get_line_style(line.style)) for line in lines], [line.label for line in lines]
    )
    width, height = figure.get_size_inches()
    stacks = []
    for index, name in enumerate(names):
        row, column = divmod(index, _PANEL_COLUMNS)
        stack = []
        for level, y_label in enumerate(y_labels, 1):
            bottom = height - row * row_height - 0.22 - level * axes_height
            axes = figure.add_axes(
                ((4 * column + 0.6) / width, bottom / height, 3.25 / width, (axes_height - 0.07) / height)
            )
            axes.set_ylabel(y_label, fontsize=8)
            axes.locator_params(nbins=4)
            axes.tick_params(labelsize=7, labelbottom=level == len(y_labels))
            stack.append(axes)
        stack[0].set_title(name, fontsize=9, parse_math=False, y=1, pad=3)
        stack[-1].set_xlabel("Frame", fontsize=8, labelpad=1)
        stacks.append(stack)
    return figure, stacks


def plot_error_per_frame(panels: Mapping[str, Sequence[Line]]) -> Figure:
    """One small plot for each sequence, as in the WiSARD paper's Figure 3."""
    figure, stacks = _make_panels(list(panels), ["Center error (px)"], next(iter(panels.values())))
    for (axes,), lines in zip(stacks, panels.values()):
        _plot_lines(axes, lines, 0.8)
        axes.set_ylim(0, max(np.nanmax(np.r_[10, line.curve.y]) for line in lines) * 1.05)
    return figure


def plot_timelines(panels: Mapping[str, Timeline]) -> Figure:
    """Overlap above confidence, for each sequence. Frames without a visible target are shaded."""
    figure, stacks = _make_panels(list(panels), ["Overlap", "Confidence"], next(iter(panels.values())).overlaps)
    for stack, timeline in zip(stacks, panels.values()):
        edges = np.flatnonzero(np.diff(np.r_[False, timeline.is_absent, False])).reshape(-1, 2)
        for axes, lines in zip(stack, (timeline.overlaps, timeline.confidences)):
            _plot_lines(axes, lines, 0.8)
            axes.broken_barh(
                [(first - 0.5, end - first) for first, end in edges.tolist()], (-1, 3), color="0.9", linewidth=0
            )
            axes.set(xlim=(0, len(timeline.is_absent) - 1), ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
    return figure
