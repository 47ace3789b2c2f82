"""How the engine runs, and the counters that it reports."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from jaxtrack.errors import InputError
from jaxtrack.runtime.limits import MAX_SLOTS
from jaxtrack.runtime.policy import ExecutionPolicy, select_policy

_MAX_CHUNK_STEPS = 1024
_MAX_WORKERS = 256


@dataclass
class EngineStatistics:
    """Totals over every call that was given the same `Options`, in this process."""

    programs: set[Hashable] = field(default_factory=set)  # scan programs that were compiled or loaded
    scan_steps: int = 0
    active_slot_steps: int = 0
    frames_decoded: int = 0
    bytes_uploaded: int = 0  # of pixels


@dataclass(frozen=True)
class Options:
    """How to run. None of these changes a result, apart from floating-point rounding.

    Raises:
        InputError: `batch`, `chunk` or `workers` is out of range.
    """

    batch: int | None = None  # batch slots per tracker; by default chosen from the device and the jobs
    chunk: int = 32  # maximum number of frames in one call of a compiled program
    executor: str = "auto"  # or "per-core", or "vectorized"
    diagnostics: bool = False
    progress: bool = False
    workers: int | None = None  # processes for trackers that are not written in JAX; by default one per core
    statistics: EngineStatistics = field(default_factory=EngineStatistics, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, maximum in [("batch", MAX_SLOTS), ("chunk", _MAX_CHUNK_STEPS), ("workers", _MAX_WORKERS)]:
            value = getattr(self, name)
            if value is not None and not 1 <= value <= maximum:
                raise InputError(f"{name} must be in [1, {maximum}], got {value}")

    @property
    def policy(self) -> ExecutionPolicy:
        return select_policy(self.executor)

    def summarize_statistics(self) -> dict[str, Any]:
        """Return the `engine` object of a command's JSON output."""
        statistics = self.statistics
        return {
            "executor": self.policy.executor,
            "programs": len(statistics.programs),
            "mean_active_slots": statistics.active_slot_steps / max(statistics.scan_steps, 1),
            "frames_decoded": statistics.frames_decoded,
            "bytes_uploaded": statistics.bytes_uploaded,
        }
