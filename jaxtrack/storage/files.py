"""Listing, reading and atomically writing files."""

import hashlib
import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxtrack.errors import InputError

_IGNORED_NAMES = {"thumbs.db", "desktop.ini", "__macosx"}
OVERWRITE_ADVICE = "use another output directory, or pass --overwrite"


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key that orders frame2 before frame10."""
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"([0-9]+)", name))]


def _list_matching(directory: Path, predicate: Callable[[os.DirEntry[str]], bool]) -> list[Path]:
    if not directory.is_dir():
        return []
    with os.scandir(directory) as scanned:
        names = [
            entry.name
            for entry in scanned
            if predicate(entry) and entry.name[0] != "." and entry.name.lower() not in _IGNORED_NAMES
        ]
    return [directory / name for name in sorted(names, key=get_natural_sort_key)]


def list_files(directory: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """Return the entries of `directory` in natural order, without hidden files and operating-system metadata."""
    name_endings = ("",) if suffixes is None else tuple(suffixes)
    return _list_matching(directory, lambda entry: entry.name.lower().endswith(name_endings))


def list_subdirectories(directory: Path) -> list[Path]:
    return _list_matching(directory, lambda entry: entry.is_dir())


def read_text(path: Path) -> str:
    """Read UTF-8 text, with or without a byte-order mark. Raises InputError for another encoding."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def hash_file(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, which is renamed to `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, error.filename or str(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def check_no_overwrite(directory: Path, names: Iterable[str], advice: str = "use another output directory") -> None:
    """Raise InputError if `directory` already contains one of `names`."""
    for name in names:
        if (directory / name).exists():
            raise InputError(f"{directory / name}: already exists; {advice}")


def write_new_texts(directory: Path, texts: Mapping[str, str]) -> None:
    """Write `texts` by relative path. Raises InputError, before writing any, if one would replace another text."""
    existing = (name for name in texts if (directory / name).exists())
    check_no_overwrite(
        directory, (name for name in existing if (directory / name).read_bytes() != texts[name].encode())
    )
    for name, text in texts.items():
        write_text(directory / name, text)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None


def escape_formula(cell: str) -> str:
    """Prefix a cell of a CSV file that a spreadsheet would evaluate as a formula."""
    is_number = re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", cell)
    return f"'{cell}" if re.match(r"'*\s*[-=+@]", cell) and not is_number else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if re.match(r"'+\s*[-=+@]", cell) else cell
