"""The interface that the engine for JAX trackers and the engine of worker processes share."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from jaxtrack.engine.jobs import Job, Track, TrackChunk, check_jobs, concatenate_tracks
from jaxtrack.engine.options import Options
from jaxtrack.errors import InputError
from jaxtrack.runtime.policy import ExecutionPolicy
from jaxtrack.runtime.progress import open_progress_bar


class BaseEngine(ABC):
    """A context manager that runs jobs, to which more may be added as it runs."""

    policy: ExecutionPolicy

    def __init__(self, workload: Sequence[Job], options: Options) -> None:
        check_jobs(workload)
        self._options = options
        self._partial_tracks: dict[Job, list[Track]] = defaultdict(list)
        self.decode_errors: dict[object, Exception] = {}  # by video
        self.job_errors: dict[Job, Exception] = {}  # of the jobs whose tracker crashed

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def __exit__(self, *exception_info: object) -> None: ...

    @property
    @abstractmethod
    def idle_slot_count(self) -> int: ...

    @property
    @abstractmethod
    def is_busy(self) -> bool: ...

    @abstractmethod
    def submit(self, jobs: Sequence[Job]) -> None: ...

    @abstractmethod
    def cancel(self, jobs: Iterable[Job]) -> None:
        """Free the slots of `jobs`, and discard their results. Finished jobs are ignored."""

    @abstractmethod
    def advance(self) -> list[TrackChunk]:
        """Make progress, and return any new results. Failures are added to `decode_errors` or `job_errors`."""

    def assemble_tracks(self, chunks: Iterable[TrackChunk]) -> Iterator[tuple[Job, Track]]:
        """Accumulate `chunks`, and yield each job that ends in one of them with its whole track."""
        for job, rows, track in chunks:
            self._partial_tracks[job].append(track)
            if rows.stop == len(job):
                yield job, concatenate_tracks(self._partial_tracks.pop(job))

    def run_chunks(self, jobs: Sequence[Job]) -> Iterator[TrackChunk]:
        """Run `jobs`, and yield their results in row order. An error is raised after the other jobs finish."""
        self.submit(jobs)
        title = ", ".join(dict.fromkeys(job.tracker.name for job in jobs))
        with open_progress_bar(title, sum(map(len, jobs)), self._options.progress) as advance_progress:
            while self.is_busy:
                chunks = self.advance()
                advance_progress(sum(len(chunk.rows) for chunk in chunks))
                yield from chunks
        self.check_decode_errors()
        if self.job_errors:
            others = f"; {len(self.job_errors) - 1} more jobs failed" if len(self.job_errors) > 1 else ""
            raise InputError(f"{next(iter(self.job_errors.values()))}{others}")

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Track]]:
        """As `run_chunks`, but yield each job with its whole track when it ends."""
        return self.assemble_tracks(self.run_chunks(jobs))

    def check_decode_errors(self) -> None:
        if self.decode_errors:
            raise next(iter(self.decode_errors.values()))
