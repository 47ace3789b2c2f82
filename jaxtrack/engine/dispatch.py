"""Selects the engine that suits a tracker."""

from collections.abc import Iterator, Sequence

from jaxtrack.engine.base import BaseEngine
from jaxtrack.engine.jobs import Job, Track
from jaxtrack.engine.options import Options
from jaxtrack.engine.session import Engine
from jaxtrack.errors import InputError


def open_engine(workload: Sequence[Job], options: Options, copies: int = 1) -> BaseEngine:
    """Return an engine for `workload`, whose trackers are all written in JAX or all not. See `Engine`."""
    if workload[0].tracker.create_instance:
        from jaxtrack.engine.workers import WorkerEngine  # loky is imported only when needed

        return WorkerEngine(workload, options, copies)
    return Engine(workload, options, copies)


def run_jobs(jobs: Sequence[Job], options: Options = Options()) -> Iterator[tuple[Job, Track]]:
    """Run `jobs`, and yield each with its whole track when it ends. An error is raised after the other jobs finish."""
    errors = []
    for is_class in (False, True):
        if own_jobs := [job for job in jobs if bool(job.tracker.create_instance) == is_class]:
            try:
                with open_engine(own_jobs, options) as engine:
                    yield from engine.run(own_jobs)
            except InputError as error:
                errors.append(error)
    if errors:
        raise errors[0]
