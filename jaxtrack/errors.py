"""The exception for errors that the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches
from traceback import extract_tb


class InputError(ValueError):
    """A file, value or setting is invalid. The message is one line, and names it."""


def make_unknown_name_error(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not in `known`. It suggests the closest match, if there is one."""
    names = sorted(known)
    matches = get_close_matches(name, names, n=1)
    listing = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(
        f"unknown {kind} {name!r}; " + (f"did you mean {matches[0]!r}?" if matches else f"known: {listing}")
    )


def describe_exception(error: BaseException) -> str:
    """Return one line with the type and message of an exception in a user's code, and where it was raised."""
    frames = [frame for frame in extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    location = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{location}"
