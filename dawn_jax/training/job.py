"""What `jaxtrack train` does around the training loop: choosing the recipe and the data, and validating."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from dawn_jax.serialization import Model, load_model
from dawn_jax.tracker import as_tracker, get_model_name
from dawn_jax.training.data.sampler import load_data
from dawn_jax.training.loop import train
from dawn_jax.training.recipe import RECIPE_DIRECTORY, Recipe, find_recipe, read_recipe
from jaxtrack.datasets import Dataset
from jaxtrack.protocols import Scores, get_benchmark
from jaxtrack.protocols.scoring import is_scorable
from jaxtrack.runs.evaluation import evaluate
from jaxtrack.settings import apply_assignments, override
from jaxtrack.storage.files import read_toml

_FINE_TUNING = RECIPE_DIRECTORY / "fine-tuning.toml"
_HOLD_OUT_PERIOD = 5  # one video in this many


class TrainingOutcome(NamedTuple):
    recipe: Recipe
    model: Model
    before: Scores | None  # of the initial weights, if there are any, on the validation data
    after: Scores | None


def make_fine_tuning_recipe(recipe: Recipe, start: Model) -> Recipe | None:
    """Return the packaged `recipe` adapted to `start`, or None if that is another kind of model."""
    old, new = start.architecture, recipe.architecture
    if (get_model_name(old), old.head) != (get_model_name(new), new.head):
        return None
    inherited: dict[str, Any] = {"architecture": asdict(old), "settings": asdict(start.settings)}
    recipe = override(recipe, read_toml(_FINE_TUNING) | inherited)
    return recipe if old.trunk == new.trunk else override(recipe, {"optimiser": {"frozen": ""}})


def hold_out_videos(datasets: list[Dataset]) -> tuple[list[Dataset], Dataset | None]:
    """Split off every fifth video of the first dataset that has any. A single video is used for both purposes."""
    for index, dataset in enumerate(datasets):
        if not get_benchmark(dataset).has_video or not any(map(is_scorable, dataset.sequences)):
            continue
        videos = list(dict.fromkeys(sequence.images.video for sequence in dataset.sequences if is_scorable(sequence)))
        held_out = videos[::-_HOLD_OUT_PERIOD]
        names = [sequence.name for sequence in dataset.sequences if sequence.images.video in held_out]
        others = [sequence.name for sequence in dataset.sequences if sequence.name not in names]
        training = dataset.select(others) if len(videos) > 1 else dataset
        return [*datasets[:index], training, *datasets[index + 1 :]], dataset.select(names)
    return datasets, None


def run_training(
    recipe_name: str,
    sources: Sequence[str],
    out: Path,
    validate: str | None = None,
    weights: str | None = None,
    assignments: Sequence[str] = (),
) -> TrainingOutcome:
    """Train by a recipe's file or name, and score the weights before and after.

    A packaged recipe with `weights` of its kind fine-tunes them: it takes their architecture and settings, applies
    `recipes/fine-tuning.toml`, and holds out videos if there is no other validation data.
    """
    path = find_recipe(recipe_name)
    start = load_model(weights) if weights else None
    is_packaged = path != Path(recipe_name)
    fine_tuning = make_fine_tuning_recipe(read_recipe(path), start) if start and is_packaged else None
    recipe = (
        override(fine_tuning, apply_assignments({}, assignments)) if fine_tuning else read_recipe(path, assignments)
    )
    datasets, validation = load_data(sources, validate)
    if fine_tuning and not validation:
        datasets, validation = hold_out_videos(datasets)
    scores: list[Scores] = []
    model = train(recipe, datasets, out, validation=validation, start=start, progress=True, on_validation=scores.append)

    def score(model: Model | None) -> Scores | None:
        return evaluate(as_tracker("dawn", model), validation) if model and validation else None

    return TrainingOutcome(recipe, model, score(start), scores[-1] if scores else score(model))
