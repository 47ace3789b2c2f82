"""The training loop, which connects stepping, logging, checkpointing and validation."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from dawn_jax.parts import hash_plugins
from dawn_jax.serialization import Model
from dawn_jax.tracker import as_tracker
from dawn_jax.training.checkpoints import open_checkpoints
from dawn_jax.training.data.sampler import ClipSampler
from dawn_jax.training.initialization import make_initial_variables
from dawn_jax.training.metrics_log import open_metrics_log
from dawn_jax.training.recipe import Recipe, get_identity
from dawn_jax.training.stepping import make_mesh, run_steps
from dawn_jax.training.train_step import init_train_state
from jaxtrack.datasets import Dataset
from jaxtrack.datasets.records import compute_content_hash, compute_fingerprint
from jaxtrack.errors import InputError
from jaxtrack.protocols import Scores
from jaxtrack.runs.evaluation import evaluate
from jaxtrack.runtime.plugins import load_plugins

_LOG_EVERY = 25


def _list_training_videos(datasets: Sequence[Dataset], start: Model | None) -> dict[str, list[str]]:
    names = dict(start.trained_on) if start else {}
    for dataset in datasets:
        videos = {sequence.name for sequence in dataset.sequences if len(sequence) > 1}
        names[dataset.name] = sorted(videos.union(names.get(dataset.name, ())))
    return names


def train(
    recipe: Recipe,
    datasets: Sequence[Dataset],
    out: Path,
    *,
    validation: Dataset | None = None,
    start: Model | None = None,
    progress: bool = False,
    on_validation: Callable[[Scores], object] = lambda scores: None,
) -> Model:
    """Train a model, or resume its training, and return it.

    Args:
        recipe: The architecture, the clips and the optimizer.
        datasets: The data to train on.
        out: The run's directory.
        validation: Data to track every `recipe.validate_every` steps, and at the end.
        start: The initial weights.
        progress: Whether to show a progress bar, and list the layers that `start` lacks.
        on_validation: Called with the scores of each validation.

    Raises:
        InputError: `out` holds a different run, `start` does not fit, or the loss is not finite.
    """
    load_plugins()
    sampler = ClipSampler(datasets, recipe.clips)
    mesh = make_mesh(recipe.batch)
    variables, new_layers = make_initial_variables(recipe, start)
    initial_state = init_train_state(recipe, variables)
    identity = {
        "recipe": get_identity(recipe),
        "data": [compute_fingerprint(dataset.sequences) for dataset in datasets],
        "content": [compute_content_hash(dataset.sequences) for dataset in datasets],
        "code_sha256": hash_plugins(recipe.architecture),
        "new_layers": new_layers,
        "start": start and start.compute_digest(),
    }
    with open_checkpoints(out, identity) as checkpoints:
        if new_layers and progress:
            print(f"New layers, which the initial weights lack: {', '.join(new_layers)}", file=sys.stderr)
        saved_step, initial_state = checkpoints.restore_latest(initial_state)
        trained_on = _list_training_videos(datasets, start)
        model = Model(
            recipe.architecture, recipe.settings, jax.device_get(initial_state.get_model_variables()), trained_on
        )
        if saved_step:
            checkpoints.repair_weights(model)
        with open_metrics_log(out / "logs", saved_step, recipe.steps, progress) as log:
            for step, state, metrics in run_steps(recipe, sampler, mesh, initial_state, saved_step):
                log.append(metrics)
                should_validate = step % recipe.validate_every == 0 or step == recipe.steps
                should_save = should_validate or step % recipe.checkpoint_every == 0
                if should_save or step % _LOG_EVERY == 0:
                    means = log.flush(step)
                    if not np.isfinite(list(means.values())).all():
                        kept = f"{out} keeps the checkpoint of step {saved_step}"
                        raise InputError(f"the loss is not finite at step {step}; {kept}")
                if should_save:
                    host_state = jax.device_get(state)
                    model = replace(model, variables=host_state.get_model_variables())
                    checkpoints.save(step, host_state, model)
                    saved_step = step
                if should_validate and validation:
                    scores = evaluate(as_tracker("dawn", model), validation)
                    log.write_scalars("validation", scores.metrics, step)
                    on_validation(scores)
    return model
