"""Makes a `Tracker` of a class. The keywords of its constructor become the settings."""

import inspect
import sys
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, make_dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic_core import from_json

from jaxtrack.adapters import opencv
from jaxtrack.adapters.classes import InstanceFactory, resolve_object
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.settings import setting
from jaxtrack.storage.files import hash_file
from jaxtrack.tracker import Tracker

_OPENCV_PREFIX = "opencv:"
_SIMPLE_TYPES = {"bool": bool, "float": float, "int": int, "str": str}
OPENCV_NAMES = [_OPENCV_PREFIX + name for name in opencv.TRACKERS]


def _parse_literal(value: Any) -> Any:
    """Convert the text of a command line to the JSON value that it spells, if any."""
    with suppress(ValueError):
        return from_json(value) if isinstance(value, str) else value
    return value


_UntypedValue = Annotated[Any, pydantic.BeforeValidator(_parse_literal)]


def _is_json_value(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_json_value, value))
    return value is None or type(value) in _SIMPLE_TYPES.values()


def _get_setting_type(parameter: inspect.Parameter) -> Any:
    annotation = getattr(parameter.annotation, "__name__", parameter.annotation)
    if annotation in _SIMPLE_TYPES:
        return _SIMPLE_TYPES[annotation]
    default_type = type(parameter.default)
    return int | float if default_type is int else _SIMPLE_TYPES.get(default_type.__name__, _UntypedValue)


def _make_settings(entries: list[tuple[str, Any, Any]], bases: tuple[type, ...] = ()) -> type:
    members = [(name, kind, setting(default, "")) for name, kind, default in entries]
    return make_dataclass("Settings", members, bases=bases, frozen=True)


@dataclass(frozen=True, eq=False)
class ClassTracker(Tracker):
    required_settings: tuple[str, ...] = ()
    takes_any_keyword: bool = False

    def declare_settings(self, names: Iterable[str]) -> Tracker:
        added = [
            (name, _UntypedValue, None) for name in names if name.isidentifier() and name not in vars(self.settings)
        ]
        if not (added and self.takes_any_keyword):
            return self
        return replace(self, settings=_make_settings(added, (type(self.settings),))(**vars(self.settings)))

    def get_keywords(self) -> dict[str, Any]:
        keywords = super().get_keywords()
        if missing := [name for name in self.required_settings if name not in keywords]:
            raise InputError(f"{self.name} needs the setting {missing[0]}")
        return keywords


def _describe_source(tracker: Any, path: str | None) -> dict[str, Any]:
    """Return the provenance that makes a run of edited code a different run."""
    file = getattr(inspect.getmodule(tracker), "__file__", None)
    return {"loader": path, "code_sha256": hash_file(Path(file)) if file and Path(file).is_file() else None}


def wrap_class(tracker_class: type, name: str, source: str | None, provenance: Mapping[str, Any]) -> Tracker:
    """Raises InputError unless `tracker_class` has `init` and `update`."""
    if not all(callable(getattr(tracker_class, method, None)) for method in ("init", "update")):
        raise InputError(f"{name}: a tracker's class needs the methods init(image, box) and update(image)")
    parameters = inspect.signature(tracker_class).parameters.values()
    keywords = [
        parameter for parameter in parameters if parameter.kind.name in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")
    ]
    required = tuple(parameter.name for parameter in keywords if parameter.default is parameter.empty)
    entries = [
        (parameter.name, _get_setting_type(parameter), None if parameter.name in required else parameter.default)
        for parameter in keywords
        if parameter.name in required or _is_json_value(parameter.default)
    ]
    return ClassTracker(
        name,
        lambda *_: None,  # type: ignore[arg-type, return-value]
        _make_settings(entries)(),
        stochastic=getattr(tracker_class, "stochastic", True),
        provenance=provenance,
        create_instance=InstanceFactory(source or tracker_class),
        required_settings=required,
        takes_any_keyword=any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters),
    )


def as_tracker(tracker: Tracker | type) -> Tracker:
    """Return `tracker`, wrapped if it is a class."""
    if isinstance(tracker, Tracker):
        return tracker
    if not isinstance(tracker, type):
        raise InputError(f"expected a Tracker or a class, got an instance of {type(tracker).__name__}")
    return wrap_class(tracker, tracker.__name__, None, _describe_source(tracker, None))


def load_by_path(path: str, weights: Path | None) -> Tracker:
    """Load `opencv:NAME`, `module:Name` or `file.py:Name`, where `Name` is a class or a JAX tracker's loader."""
    if path.startswith(_OPENCV_PREFIX):
        if path not in OPENCV_NAMES:
            raise make_unknown_name_error("tracker", path, OPENCV_NAMES)
        tracker_class = opencv.TRACKERS[path.removeprefix(_OPENCV_PREFIX)]
        tracker_class.check_available()
        tracker = wrap_class(tracker_class, path, None, {})
    else:
        module_name, _, name = path.rpartition(":")
        path = f"{Path(module_name).expanduser().resolve()}:{name}" if module_name.endswith(".py") else path
        with redirect_stdout(sys.stderr):  # standard output is reserved for results
            target = resolve_object(path)
        if not isinstance(target, type):
            tracker = target(weights) if callable(target) else target
            if not isinstance(tracker, Tracker):
                raise InputError(f"{path}: is neither a class nor a function that returns a jaxtrack.Tracker")
            return replace(tracker, provenance={**tracker.provenance, **_describe_source(target, path)})
        tracker = wrap_class(target, name, path, _describe_source(target, path))
    if weights:
        raise InputError(f"{path}: takes no weights; give its model's path as a setting")
    return tracker
