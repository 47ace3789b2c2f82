"""The trainer that `jaxtrack ablate` loads through an entry point."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dawn_jax.training.data.sampler import load_data
from dawn_jax.training.loop import train
from dawn_jax.training.recipe import read_recipe
from jaxtrack.errors import InputError
from jaxtrack.settings import override


def make_trainer(path: Path, changes: Mapping[str, Any]) -> Callable[[list[str], Path, int, bool], None]:
    recipe = override(read_recipe(path), changes)

    def run(data: list[str], output_directory: Path, seed: int, progress: bool) -> None:
        if not data:
            raise InputError("a study with a recipe needs train_data")
        datasets, validation = load_data(data)
        train(replace(recipe, seed=seed), datasets, output_directory, validation=validation, progress=progress)

    return run
