"""A training run's directory: its manifest, orbax checkpoints to resume from, and the latest weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from dawn_jax.serialization import WEIGHTS_FILE_NAME, Model, load_model, save_model
from dawn_jax.training.recipe import Recipe, get_identity
from dawn_jax.training.train_step import TrainState
from jaxtrack.errors import InputError
from jaxtrack.runtime.distributed import is_primary_process
from jaxtrack.storage.manifest import ManifestSpec, lock_shared_directory

_STATE_KEYS = "variables", "optimiser", "average"  # the stored names of the fields of `TrainState`
TRAINING = ManifestSpec(
    "training.json",
    1,
    ("checkpoints", "logs", WEIGHTS_FILE_NAME),
    {"recipe": get_identity(Recipe())},
    ignored_keys=("new_layers",),
)


def _to_stored_fields(state: TrainState) -> dict[str, Any]:
    return {key: value for key, value in zip(_STATE_KEYS, state) if value is not None}


class Checkpoints:
    def __init__(self, directory: Path, manager: ocp.CheckpointManager) -> None:
        self._directory = directory
        self._manager = manager

    def restore_latest(self, initial_state: TrainState) -> tuple[int, TrainState]:
        """Return the number of finished steps and the state after them, or (0, `initial_state`) in a new directory."""
        step = self._manager.latest_step()
        if step is None:
            return 0, initial_state
        try:
            # NumPy targets make a checkpoint independent of the devices that wrote it.
            target = jax.tree.map(np.asarray, _to_stored_fields(initial_state))
            restored = self._manager.restore(step, args=ocp.args.StandardRestore(target))
            return step, TrainState(*(restored.get(key) for key in _STATE_KEYS))
        except Exception as error:  # orbax and tensorstore raise many types
            path = self._directory / "checkpoints" / str(step)
            raise InputError(
                f"{path}: damaged ({type(error).__name__}); delete it to resume from the one before"
            ) from None

    def repair_weights(self, model: Model) -> None:
        """Write the restored `model` if the run's weights file is missing or damaged."""
        try:
            load_model(self._directory)
        except InputError:
            if is_primary_process():
                save_model(model, self._directory / WEIGHTS_FILE_NAME)

    def save(self, step: int, state: TrainState, model: Model) -> None:
        # Write the weights first, so that a run that is killed in between repeats these steps.
        if is_primary_process():
            save_model(model, self._directory / WEIGHTS_FILE_NAME)
        self._manager.save(step, args=ocp.args.StandardSave(_to_stored_fields(state)))
        self._manager.wait_until_finished()
        if is_primary_process():
            save_model(model, self._directory / "checkpoints" / str(step) / WEIGHTS_FILE_NAME)


@contextmanager
def open_checkpoints(directory: Path, identity: dict[str, Any]) -> Iterator[Checkpoints]:
    """Start a run in `directory`, or resume one that was started with the same `identity`."""
    directory = directory.resolve()  # orbax takes no relative path
    options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
    with (
        lock_shared_directory(directory, TRAINING, identity),
        ocp.CheckpointManager(directory / "checkpoints", options=options) as manager,
    ):
        yield Checkpoints(directory, manager)
