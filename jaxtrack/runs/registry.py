"""Finds trackers: by name in the entry-point group `jaxtrack.trackers`, or by import path."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from importlib.metadata import entry_points
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.runtime.plugins import load_plugins
from jaxtrack.settings import apply_assignments
from jaxtrack.storage.files import read_toml

if TYPE_CHECKING:
    from jaxtrack.tracker import Loader, Tracker

DEFAULT_TRACKER = "dawn-rpn"
_GROUP = "jaxtrack.trackers"


def tracker_names() -> list[str]:
    """Return the names of the installed trackers."""
    return sorted(entry_points(group=_GROUP).names)


def load_tracker(name: str | type = DEFAULT_TRACKER, weights: str | Path | None = None, **settings: Any) -> "Tracker":
    """Load a tracker.

    Args:
        name: One of `tracker_names()`, `opencv:NAME`, `module:Name`, `file.py:Name`, or a class with `init` and
            `update`.
        weights: A weights file or a training run's directory. By default, the shipped weights.
        **settings: Changes to the tracker's settings. Those of a class are the keywords of its constructor.

    Raises:
        InputError: The name or a setting is unknown, a value is invalid, or the weights cannot be read.
    """
    from jaxtrack.adapters.loading import OPENCV_NAMES, as_tracker, load_by_path

    load_plugins()
    path = None if weights is None else Path(weights).expanduser()
    if isinstance(name, type):
        return as_tracker(name).with_settings(**settings)
    if ":" in name:
        return load_by_path(name, path).with_settings(**settings)
    if name not in tracker_names():
        raise make_unknown_name_error("tracker", name, [*tracker_names(), *OPENCV_NAMES])
    loader: Loader = entry_points(group=_GROUP)[name].load()
    return loader(path).with_settings(**settings)


def resolve_tracker_name(name: str, directory: Path) -> str:
    """Return `name` with the file in `file.py:Name` taken relative to `directory`."""
    file, _, attribute = name.rpartition(":")
    return f"{directory / Path(file).expanduser()}:{attribute}" if file.endswith(".py") else name


def resolve_weights(weights: str, directory: Path) -> Path:
    """Return `weights` relative to `directory`, unless it is the name of a tracker and of no file there."""
    path = directory / Path(weights).expanduser()
    return Path(weights) if weights in tracker_names() and not path.exists() else path


def _load_configured(argument: str | None, config: Path | None, weights: Path | None) -> "Tracker":
    """`argument` is NAME or NAME,KEY=VALUE,... Its keys are those of the TOML file `config`, and override them."""
    name, *assignments = (argument or "").split(",")
    values = read_toml(config) if config else {}
    config_name = values.pop("tracker", None)
    config_weights = values.pop("weights", None)
    tuned_on = values.pop("tuned_on", None)
    if name and config_name and name != config_name and ".py:" not in name and not config_weights:
        raise InputError(f"{config}: is for the tracker {config_name}, not {name}")
    if config and config_weights and not weights:
        weights = resolve_weights(str(config_weights), config.parent)
    if config and config_name and not name:
        name = resolve_tracker_name(str(config_name), config.parent)
    inline_values = apply_assignments({}, assignments)
    label = inline_values.pop("name", values.pop("name", None))
    try:
        tracker = load_tracker(name or DEFAULT_TRACKER, inline_values.pop("weights", weights)).with_settings(**values)
    except InputError as error:
        raise InputError(f"{config}: {error}" if config else str(error)) from None
    provenance = {**tracker.provenance, "tuned_on": tuned_on} if tuned_on else tracker.provenance
    return replace(tracker, label=label and str(label), provenance=provenance).with_settings(**inline_values)


def _apply_shared_settings(trackers: list["Tracker"], values: Mapping[str, Any]) -> list["Tracker"]:
    """Apply each setting to the trackers that have it. One that none has goes to all, which report it."""
    names = [{field.name for field in fields(tracker.settings)} for tracker in trackers]
    known = set().union(*names)
    return [
        tracker.with_settings(**{key: value for key, value in values.items() if key in own or key not in known})
        for tracker, own in zip(trackers, names)
    ]


def load_configured_trackers(
    arguments: Sequence[str],
    configs: Sequence[Path] = (),
    assignments: Iterable[str] = (),
    weights: Path | None = None,
    labels: Sequence[str] = (),
) -> list["Tracker"]:
    """Load the trackers of a command line. A single name and a single TOML file together describe one tracker."""
    if len(arguments) <= 1 and len(configs) <= 1:
        trackers = [_load_configured(next(iter(arguments), None), next(iter(configs), None), weights)]
    elif weights:
        raise InputError("--weights applies to one tracker; with several, write --tracker NAME,weights=PATH")
    else:
        trackers = [_load_configured(argument, None, None) for argument in arguments]
        trackers += [_load_configured(None, config, None) for config in configs]
    if len(labels) not in (0, len(trackers)):
        raise InputError(f"--name is given {len(labels)} times for {len(trackers)} trackers")
    trackers = [replace(tracker, label=label or tracker.label) for tracker, label in zip_longest(trackers, labels)]
    return _apply_shared_settings(trackers, apply_assignments({}, assignments))
