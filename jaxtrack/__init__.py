"""Batched single-object tracking: run trackers, score them, and compare them.

Names are imported on first use, so that the command line starts without JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxtrack.datasets import Dataset, Sequence, load_dataset
    from jaxtrack.engine import Options, Stream
    from jaxtrack.engine.stream import run_key
    from jaxtrack.errors import InputError
    from jaxtrack.labeling.export import export
    from jaxtrack.labeling.tracking import track
    from jaxtrack.media.video import open_video
    from jaxtrack.protocols import Scores, load_benchmark
    from jaxtrack.report.comparison import write_report
    from jaxtrack.runs.evaluation import evaluate, evaluate_all, sweep
    from jaxtrack.runs.registry import load_tracker, tracker_names
    from jaxtrack.runs.scoring import score
    from jaxtrack.runs.speed import load_into_memory, measure_speed
    from jaxtrack.runtime.plugins import load_plugins
    from jaxtrack.settings import setting
    from jaxtrack.studies.ablation import ablate
    from jaxtrack.studies.per_sequence import search_per_sequence
    from jaxtrack.studies.search import SearchConfig, search
    from jaxtrack.tracker import Estimate, Functions, Tracker

_EXPORTS = {
    "datasets": ["Dataset", "Sequence", "load_dataset"],
    "engine": ["Options", "Stream"],
    "engine.stream": ["run_key"],
    "errors": ["InputError"],
    "media.video": ["open_video"],
    "protocols": ["Scores", "load_benchmark"],
    "report.comparison": ["write_report"],
    "runs.evaluation": ["evaluate", "evaluate_all", "sweep"],
    "labeling.export": ["export"],
    "runs.registry": ["load_tracker", "tracker_names"],
    "runs.scoring": ["score"],
    "runs.speed": ["load_into_memory", "measure_speed"],
    "labeling.tracking": ["track"],
    "runtime.plugins": ["load_plugins"],
    "settings": ["setting"],
    "studies.ablation": ["ablate"],
    "studies.per_sequence": ["search_per_sequence"],
    "studies.search": ["SearchConfig", "search"],
    "tracker": ["Estimate", "Functions", "Tracker"],
}
__all__ = [
    "Dataset",
    "Estimate",
    "Functions",
    "InputError",
    "Options",
    "Scores",
    "SearchConfig",
    "Sequence",
    "Stream",
    "Tracker",
    "ablate",
    "evaluate",
    "evaluate_all",
    "export",
    "load_benchmark",
    "load_dataset",
    "load_into_memory",
    "load_plugins",
    "load_tracker",
    "measure_speed",
    "open_video",
    "run_key",
    "score",
    "search",
    "search_per_sequence",
    "setting",
    "sweep",
    "track",
    "tracker_names",
    "write_report",
]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"jaxtrack.{module}"), name)
    raise AttributeError(f"module 'jaxtrack' has no attribute {name!r}")
