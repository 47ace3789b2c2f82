"""A search's outcome, and its output: every trial as CSV, and a page of plots."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from matplotlib.figure import Figure
from optuna.trial import FrozenTrial, TrialState

from jaxtrack.protocols import METRICS
from jaxtrack.protocols.bootstrap import Difference
from jaxtrack.report.page import Part, Section, write_page
from jaxtrack.report.plots import add_legend, make_axes
from jaxtrack.report.tables import Table, as_csv, format_metric
from jaxtrack.storage.files import write_text


class SearchOutcome(NamedTuple):
    metric: str
    settings: dict[str, Any]  # the best trial's values of the searched settings
    search_score: float  # the best trial's score in the search, which is biased upward
    score: float | None  # the best trial's score in validation
    default_score: float | None  # the starting settings' score in validation
    difference: Difference | None
    basis: str  # describes the validation data
    trials: int

    @property
    def summary(self) -> str:
        pairs = self.settings.items()
        return ", ".join(
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}" for name, value in pairs
        )

    @property
    def is_worse(self) -> bool:
        """Whether the best trial scores worse than the starting settings, which are not among the trials."""
        if self.score is None or self.default_score is None:
            return False
        return (self.score - self.default_score) * METRICS[self.metric].sign < 0

    @property
    def verdict(self) -> str:
        tuned, default = (format_metric(self.metric, value) for value in (self.score, self.default_score))
        noise = " That difference cannot be told from noise." if self.difference and self.difference.is_noise else ""
        return f"{self.metric} {tuned} against the default's {default}, {self.basis}.{noise}"


def _get_partial_score(trial: FrozenTrial) -> float | None:
    """Return the score of a dropped trial, on the frames that it ran."""
    is_dropped = trial.state == TrialState.PRUNED and trial.last_step is not None
    return trial.intermediate_values[trial.last_step] if is_dropped else None  # type: ignore[index]


def _make_trials_table(trials: list[FrozenTrial], names: list[str], metric: str, rounded: bool = False) -> Table:
    def format_row(trial: FrozenTrial) -> list[str]:
        failure = "crashed" if "error" in trial.user_attrs else "unscorable"
        state = {TrialState.PRUNED: "dropped", TrialState.FAIL: failure}.get(trial.state, trial.state.name.lower())
        score = trial.value if trial.state == TrialState.COMPLETE else None
        cells = [trial.number, state, score, trial.user_attrs.get("frames"), *map(trial.params.get, names)]
        cells += [_get_partial_score(trial), trial.user_attrs.get("error")]
        cells = [f"{cell:.4g}" if rounded and isinstance(cell, float) else cell for cell in cells]
        return ["" if cell is None else str(cell) for cell in cells]

    return Table(["trial", "state", metric, "frames", *names, "partial_score", "error"], list(map(format_row, trials)))


def _plot_trials(trials: list[FrozenTrial], name: str | None, metric: str) -> Figure:
    """Plot the scores against the setting `name`, or else against the trial number, with the best so far."""
    figure, axes = make_axes(name or "Progress", name or "Trial", METRICS[metric].title)

    def get_x(trial: FrozenTrial) -> Any:
        value = trial.params[name] if name else trial.number
        return str(value) if isinstance(value, bool) or not isinstance(value, int | float) else value

    scored = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    values = [trial.values[0] for trial in scored]
    handles = {"scored in full": axes.plot(list(map(get_x, scored)), values, "o", markersize=4, zorder=3)[0]}
    dropped = [trial for trial in trials if _get_partial_score(trial) is not None]
    for rung, marker in zip(sorted({trial.last_step or 0 for trial in dropped}), "x+"):
        own = [trial for trial in dropped if trial.last_step == rung]
        points = list(map(get_x, own)), np.array(list(map(_get_partial_score, own)))
        handles[f"dropped after {own[0].user_attrs['frames']} frames"] = axes.plot(*points, marker, alpha=0.6)[0]
    if name is None:
        best = (np.maximum if METRICS[metric].higher_is_better else np.minimum).accumulate(values)
        axes.step(list(map(get_x, scored)), best, where="post", color="C0")
    add_legend(figure, list(handles.values()), list(handles))
    return figure


def _make_importance_part(study: optuna.Study) -> Part:
    with warnings.catch_warnings(action="ignore"):
        importances = optuna.importance.get_param_importances(
            study, evaluator=optuna.importance.PedAnovaImportanceEvaluator()
        )
    rows = [[name, f"{importance:.2f}"] for name, importance in importances.items()]
    return Part("Importance", "By PED-ANOVA, over the fully scored trials.", Table(["Setting", "Importance"], rows))


def write_search_page(output_directory: Path, study: optuna.Study, title: str, outcome: SearchOutcome) -> None:
    names = list(outcome.settings)
    scored = study.get_trials(states=[TrialState.COMPLETE])
    write_text(output_directory / "trials.csv", as_csv(_make_trials_table(study.trials, names, outcome.metric)))
    counts = f"{len(scored)} of {outcome.trials} trials were scored in full."
    counts += " A dropped trial's score is on the shortest sequences, so compare it only with others of its marker."
    bias_note = f"Its score in the search, {format_metric(outcome.metric, outcome.search_score)}, is biased upward."
    parts = [
        Part(
            "Best trial",
            bias_note,
            Table(["Setting", "Value"], [[name, str(value)] for name, value in outcome.settings.items()]),
        ),
        Part("Progress", counts, figures={"Progress": _plot_trials(study.trials, None, outcome.metric)}),
        *([_make_importance_part(study)] if len(scored) >= 5 else []),
        Part("Slices", figures={f"Slice {name}": _plot_trials(study.trials, name, outcome.metric) for name in names}),
        Part("Trials", table=_make_trials_table(study.trials, names, outcome.metric, rounded=True)),
    ]
    write_page(output_directory, "Search", [Section(title, [outcome.verdict], parts)])
