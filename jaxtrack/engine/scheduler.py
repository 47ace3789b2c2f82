"""Assigns jobs to batch slots. It needs no results, so it runs ahead of the device."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from jaxtrack.engine.jobs import Cursor, Job


class JobSlice(NamedTuple):
    """The rows of a job that one slot runs in one chunk."""

    job: Job
    rows: range


@dataclass(eq=False)
class RunningJob:
    job: Job
    pool: Hashable
    slot_index: int
    device_index: int
    next_row: int = 0


class Scheduler:
    """Each job belongs to a pool of slots. A cohort is the jobs that start at one cursor.

    A cohort starts in one chunk, across all pools, so that its frames are decoded once. It is split only if it exceeds
    a pool, or if `splits_cohorts` says that frames stay cached.
    """

    def __init__(self, max_cursors: int, device_count: int, splits_cohorts: bool) -> None:
        self._max_cursors = max_cursors
        self._device_count = device_count
        self._splits_cohorts = splits_cohorts
        self._slot_counts: dict[Hashable, int] = {}
        self._free_slots: dict[Hashable, set[int]] = {}
        self._waiting: dict[Cursor, dict[Job, Hashable]] = {}
        self.running: dict[Job, RunningJob] = {}

    def add_pool(self, pool: Hashable, slot_count: int) -> None:
        """Slots are split evenly between the devices, in order."""
        self._slot_counts[pool] = slot_count
        self._free_slots[pool] = set(range(slot_count))

    def submit(self, pools: dict[Job, Hashable]) -> None:
        """Queue each job for its pool: longest first, with the jobs of a video adjacent to share its frames."""
        jobs_by_video = defaultdict(list)
        for job in sorted(pools, key=lambda job: (-len(job), job.backwards)):
            jobs_by_video[job.video].append(job)
        for jobs in jobs_by_video.values():
            for job in jobs:
                self._waiting.setdefault(job.get_cursor(), {})[job] = pools[job]

    def cancel(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if job in self.running:
                self._release(job)
            elif job in self._waiting.get(job.get_cursor(), ()):
                self._dequeue(job)

    @property
    def waiting_count(self) -> int:
        return sum(map(len, self._waiting.values()))

    def fill_slots(self) -> None:
        """Move waiting jobs into free slots."""
        cursors = {running.job.get_cursor(running.next_row) for running in self.running.values()}
        for cursor, cohort in list(self._waiting.items()):
            if len(cursors) >= self._max_cursors or not any(self._free_slots.values()):
                break
            if self._can_start(cohort):
                for pool in dict.fromkeys(cohort.values()):
                    jobs = [job for job, own_pool in cohort.items() if own_pool == pool]
                    if self._start_jobs(jobs, pool):
                        cursors.add(cursor)

    def advance(self, step_count: int) -> None:
        """Move each running job past the rows of a planned chunk, and free the slots of those that end."""
        for job, running in list(self.running.items()):
            running.next_row += step_count
            if running.next_row >= len(job):
                self._release(job)

    def _can_start(self, cohort: dict[Job, Hashable]) -> bool:
        demand = Counter(cohort.values())
        if self._splits_cohorts or any(count > self._slot_counts[pool] for pool, count in demand.items()):
            return True
        return all(count <= len(self._free_slots[pool]) for pool, count in demand.items())

    def _start_jobs(self, jobs: list[Job], pool: Hashable) -> bool:
        """Start as many of `jobs`, which share a video, as fit. Prefer the devices that already read that video."""
        free_slots = self._free_slots[pool]
        if not free_slots:
            return False
        slots_per_device = self._slot_counts[pool] // self._device_count
        ordered_slots = sorted(free_slots)
        if self._device_count > 1:
            readers = {running.device_index for running in self.running.values() if running.job.video == jobs[0].video}
            free_counts = Counter(index // slots_per_device for index in free_slots)
            ranks = {device: (device not in readers, -count, device) for device, count in free_counts.items()}
            ordered_slots.sort(key=lambda index: ranks[index // slots_per_device])
        for job, slot_index in zip(jobs, ordered_slots):
            self._dequeue(job)
            free_slots.remove(slot_index)
            self.running[job] = RunningJob(job, pool, slot_index, slot_index // slots_per_device)
        return True

    def _dequeue(self, job: Job) -> None:
        cursor = job.get_cursor()
        del self._waiting[cursor][job]
        if not self._waiting[cursor]:
            del self._waiting[cursor]

    def _release(self, job: Job) -> None:
        running = self.running.pop(job)
        self._free_slots[running.pool].add(running.slot_index)
