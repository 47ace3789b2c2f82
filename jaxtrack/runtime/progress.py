"""Progress bars, on standard error."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LOG_LINES = 30


@contextmanager
def open_progress_bar(
    title: str, total: int | None, is_enabled: bool = True, completed: int = 0
) -> Iterator[Callable[..., None]]:
    """Yield `advance(count, note="")`. If standard error is not a terminal, a line is logged every 30 seconds."""
    console = Console(stderr=True, quiet=not is_enabled)
    columns = TextColumn(escape(title)), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}"
    with Progress(
        *columns,
        console=console,
        redirect_stdout=False,
        disable=not console.is_terminal or not is_enabled,
        speed_estimate_period=math.inf,  # with the default, updates over 30 seconds apart give no estimate
    ) as bar:
        task = bar.add_task("", total=total, completed=completed)
        last_log_time = time.monotonic()

        def advance(count: int, note: str = "") -> None:
            nonlocal last_log_time
            bar.update(task, advance=count, description=escape(note))
            if not console.is_terminal and time.monotonic() - last_log_time > _SECONDS_BETWEEN_LOG_LINES:
                last_log_time = time.monotonic()
                console.print(bar.make_tasks_table(bar.tasks))

        yield advance
