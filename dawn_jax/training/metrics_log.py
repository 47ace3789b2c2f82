"""Training's output for people: TensorBoard scalars and the progress bar."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
from tensorboardX import SummaryWriter

from jaxtrack.runtime.distributed import is_primary_process
from jaxtrack.runtime.progress import open_progress_bar


class MetricsLog:
    def __init__(self, writer: SummaryWriter, advance_progress: Callable[[int, str], None]) -> None:
        self._writer = writer
        self._advance_progress = advance_progress
        self._pending: list[Mapping[str, jax.Array]] = []

    def append(self, metrics: Mapping[str, jax.Array]) -> None:
        """Buffer one step's metrics, without waiting for the device."""
        self._pending.append(metrics)

    def flush(self, step: int) -> dict[str, float]:
        """Write and return the means of the buffered metrics."""
        pending = jax.device_get(self._pending)
        self._pending = []
        means = {name: float(np.mean([metrics[name] for metrics in pending])) for name in pending[0]}
        self.write_scalars("train", means, step)
        self._advance_progress(len(pending), f"loss {means['loss']:.3f}, overlap {means['overlap']:.3f}")
        return means

    def write_scalars(self, group: str, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)


@contextmanager
def open_metrics_log(directory: Path, finished_steps: int, step_count: int, progress: bool) -> Iterator[MetricsLog]:
    """Open the log in `directory`, discarding what it has after `finished_steps`."""
    is_writer = is_primary_process()
    with (
        SummaryWriter(str(directory), purge_step=finished_steps + 1, flush_secs=10, write_to_disk=is_writer) as writer,
        open_progress_bar("training", step_count, progress, finished_steps) as advance_progress,
    ):
        yield MetricsLog(writer, advance_progress)
