"""Imports the code that a user names: plug-ins, and trackers given as a module or a file."""

import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from jaxtrack.errors import InputError, describe_exception

_GROUP = "jaxtrack.plugins"


def import_user_module(name: str) -> ModuleType:
    """Import a `.py` file, or a module that is installed or in the working directory.

    As for a script, the file's directory is put on the import path, so that it can import its neighbors.

    Raises:
        InputError: It does not exist, or importing it raises an exception.
    """
    path = Path(name).expanduser().resolve() if name.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"{name}: no such file")
    directory = str(path.parent if path else Path.cwd())
    if directory not in sys.path:
        sys.path.insert(0 if path else len(sys.path), directory)
    try:
        module = import_module(path.stem if path else name)
    except Exception as error:
        raise InputError(f"{name}: cannot be imported: {describe_exception(error)}") from error
    if path and Path(module.__file__ or "").resolve() != path:
        raise InputError(f"{name}: another module is called {path.stem}; rename the file")
    return module


def load_plugins(names: Iterable[str] = ()) -> None:
    """Import the installed plug-ins, and those in `names`. A plug-in registers its parts when it is imported."""
    for name in [*(entry.module for entry in entry_points(group=_GROUP)), *names]:
        import_user_module(name)
