"""Resumable output directories. A manifest identifies the work, and only the same work may continue there."""

import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from reprlib import repr as abbreviate
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from jaxtrack.errors import InputError
from jaxtrack.storage.files import check_no_overwrite, read_text, write_text
from jaxtrack.storage.migration import migrate

_LATER_KEYS = "content", "code_sha256", "plugins"  # compared only where stored: release 0.1.0 did not record them


class ManifestSpec(NamedTuple):
    file_name: str
    version: int
    outputs: tuple[str, ...]  # the other names that this kind of work writes in the directory
    defaults: Mapping[str, Any] = {}  # see `migrate`
    ignored_keys: tuple[str, ...] = ()  # of the identity: recorded, but not compared


def read_manifest(directory: Path, spec: ManifestSpec, identity: Mapping[str, Any] = {}) -> dict[str, Any]:
    """Read and migrate the manifest in `directory`.

    Raises:
        InputError: It is corrupt, has an unknown version, or differs from `identity` in any of its keys.
    """
    path = directory / spec.file_name
    try:
        manifest = migrate(json.loads(read_text(path)), spec.version, path, spec.defaults)
    except (json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path}: damaged, or not written by jaxtrack") from None
    requested = json.loads(json.dumps({key: value for key, value in identity.items() if key not in spec.ignored_keys}))
    stored = {key: manifest.get(key) for key in requested if key in manifest or key not in _LATER_KEYS}
    if difference := next(_find_differences(stored, requested, ""), None):
        raise InputError(f"{path}: {difference}; use another output directory")
    return manifest


def write_manifest(directory: Path, spec: ManifestSpec, manifest: Mapping[str, Any]) -> None:
    write_text(directory / spec.file_name, json.dumps(manifest, indent=1) + "\n")


def _find_differences(stored: Any, requested: Any, name: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(requested, dict):
        for key in {**stored, **requested}:
            if key in stored or key not in _LATER_KEYS:
                yield from _find_differences(stored.get(key), requested.get(key), f"{name}.{key}".lstrip("."))
    elif stored != requested:
        yield f"{name} is {abbreviate(stored)}, but {abbreviate(requested)} was requested"


def _describe_environment() -> dict[str, Any]:
    import jax

    versions = {name: version(name) for name in ("dawn-jax", "jax", "flax", "numpy")}
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"python": platform.python_version(), **versions},
        "device": {"kind": jax.local_devices()[0].device_kind, "count": jax.device_count(), "host": platform.machine()},
    }


def lock_directory(directory: Path, blocking: bool = False) -> AbstractContextManager[object]:
    """Create `directory`, and return its acquired lock. Raises InputError if that is held and `blocking` is False."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(directory / ".lock").acquire(blocking=blocking)
    except Timeout:
        raise InputError(f"{directory}: another process is writing to it") from None


@contextmanager
def lock_output_directory(
    directory: Path, spec: ManifestSpec, identity: Mapping[str, Any], blocking: bool = False, **notes: Any
) -> Iterator[dict[str, Any]]:
    """Lock `directory` for the work that `identity` describes, and yield its manifest.

    A new manifest also records `notes` and the environment, which resuming does not compare.

    Raises:
        InputError: The directory holds other work, or is locked and `blocking` is False.
    """
    environment = _describe_environment()  # before locking, because listing devices waits for the other hosts
    if not (directory / spec.file_name).exists():
        check_no_overwrite(directory, spec.outputs)
    with lock_directory(directory, blocking):
        if not (directory / spec.file_name).exists():
            write_manifest(directory, spec, {"format": spec.version, **identity, **notes, **environment})
        yield read_manifest(directory, spec, identity)


@contextmanager
def lock_shared_directory(
    directory: Path, spec: ManifestSpec, identity: Mapping[str, Any], **notes: Any
) -> Iterator[dict[str, Any]]:
    """As `lock_output_directory`, for a directory that every process of a distributed job uses."""
    from jaxtrack.runtime.distributed import is_primary_process, sync_processes  # scoring starts without JAX

    with ExitStack() as locks:
        with sync_processes():
            if is_primary_process():
                locks.enter_context(lock_output_directory(directory, spec, identity, **notes))
        with sync_processes():
            manifest = read_manifest(directory, spec, identity)
        yield manifest
