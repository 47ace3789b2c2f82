"""A search's trials, in an Optuna journal that any number of processes may share."""

import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, Trial, TrialState

from jaxtrack.errors import make_unknown_name_error
from jaxtrack.studies.space import Space, list_grid_points

SAMPLERS = ("tpe", "random", "grid")


class _JournalLock:
    """Optuna's lock interface. The operating system releases this lock when its process is killed."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._lock = FileLock(journal.with_name(".writing"))

    def acquire(self) -> bool:
        """Also remove the incomplete last line that a kill or a full disk leaves, before anything is appended to it."""
        self._lock.acquire()
        with self._journal.open("r+b") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            if file.read() not in (b"", b"\n"):
                file.truncate(self._journal.read_bytes().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self._lock.release()


class TrialStore:
    """Each worker holds a file lock while it runs, so a trial whose worker's lock is free has been abandoned."""

    def __init__(self, directory: Path, space: Space, maximize: bool, sampler: str, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._directory = directory
        self._space = space
        self._sampler = sampler
        self._seed = seed
        self._grid = list_grid_points(space) if sampler == "grid" else None
        self._worker = uuid.uuid4().hex
        journal = directory / "study.journal"
        self._ask_lock = FileLock(directory / ".asking")
        with self._ask_lock:
            self._storage = storage = JournalStorage(JournalFileBackend(str(journal), _JournalLock(journal)))  # type: ignore[arg-type]
            self.study = optuna.create_study(
                storage=storage,
                study_name="search",
                direction="maximize" if maximize else "minimize",
                load_if_exists=True,
            )

    @staticmethod
    def check(space: Space, sampler: str) -> None:
        """Raise InputError if `sampler` is unknown or cannot sample `space`."""
        if sampler not in SAMPLERS:
            raise make_unknown_name_error("sampler", sampler, SAMPLERS)
        if sampler == "grid":
            list_grid_points(space)

    def _get_worker_lock(self, worker: str) -> FileLock:
        return FileLock(self._directory / ".workers" / worker)

    @contextmanager
    def hold_worker_lock(self) -> Iterator[None]:
        with self._get_worker_lock(self._worker):
            yield

    def _is_abandoned(self, trial: FrozenTrial) -> bool:
        if trial.user_attrs.get("worker") == self._worker:
            return False
        try:
            with self._get_worker_lock(trial.user_attrs.get("worker", "nobody")).acquire(blocking=False):
                return trial.state == TrialState.RUNNING
        except Timeout:
            return False

    def get_trial_limit(self, trial_count: int) -> int:
        return trial_count if self._grid is None else min(trial_count, len(self._grid))

    def has_unasked_trials(self, trial_count: int) -> bool:
        return len(self.study.get_trials(deepcopy=False)) < self.get_trial_limit(trial_count)

    def take_trials(self, max_count: int, trial_count: int) -> list[Trial]:
        """Return up to `max_count` trials to run: abandoned ones first, then new ones until the study has
        `trial_count`.
        """
        with self._ask_lock:
            running = self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING])
            taken = [self._resume_trial(frozen) for frozen in running if self._is_abandoned(frozen)][:max_count]
            asked_count = len(self.study.get_trials(deepcopy=False))
            # The seed includes the count, or a resumed search would propose its first trials again.
            sampler_type = optuna.samplers.TPESampler if self._sampler == "tpe" else optuna.samplers.RandomSampler
            self.study.sampler = sampler_type(seed=(self._seed * 1_000_003 + asked_count) % 2**32)
            taken += [
                self.study.ask()
                for _ in range(min(max_count - len(taken), self.get_trial_limit(trial_count) - asked_count))
            ]
            for trial in taken:
                self._sample_params(trial)
                trial.set_user_attr("worker", self._worker)
        return taken

    def _resume_trial(self, frozen: FrozenTrial) -> Trial:
        study_id = self._storage.get_study_id_from_name(self.study.study_name)
        return Trial(self.study, self._storage.get_trial_id_from_study_id_trial_number(study_id, frozen.number))

    def _sample_params(self, trial: Trial) -> None:
        """Sample the settings that `trial` does not have yet."""
        sampler = self.study.sampler
        if self._grid is not None:
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                self.study.sampler = optuna.samplers.PartialFixedSampler(self._grid[trial.number], sampler)
        for name, distribution in self._space.items():
            if isinstance(distribution, optuna.distributions.CategoricalDistribution):
                trial.suggest_categorical(name, distribution.choices)
            else:
                suggest = (
                    trial.suggest_int
                    if isinstance(distribution, optuna.distributions.IntDistribution)
                    else trial.suggest_float
                )
                suggest(name, distribution.low, distribution.high, step=distribution.step, log=distribution.log)  # type: ignore[attr-defined]
        self.study.sampler = sampler
