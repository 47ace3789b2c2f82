"""Runs the paper's two recipes briefly, and scores the model before training, after DAWN's and after DAWN-RPN's."""

import argparse
from pathlib import Path

import jax

from dawn_jax.model import init_variables
from dawn_jax.serialization import Model
from dawn_jax.tracker import as_tracker
from dawn_jax.training import load_data, read_recipe, train
from jaxtrack import evaluate, load_dataset
from jaxtrack.runtime.process import set_up_process

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", required=True, help="videos to train on")
    parser.add_argument("--test", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    set_up_process()
    datasets = load_data(options.data)[0]
    test = load_dataset(options.test)
    model = None

    def print_score(stage: str, model: Model) -> None:
        scores = evaluate(as_tracker(stage, model), test)
        print(f"{stage}: {scores.primary_metric} {scores.metrics[scores.primary_metric]:.3f}", flush=True)

    for name in ("paper-dawn", "paper-dawn-rpn"):
        recipe = read_recipe(Path(__file__).with_name("train") / f"{name}.toml", ["steps=500", *options.set])
        if model is None:
            untrained = jax.device_get(init_variables(recipe.architecture, jax.random.key(recipe.seed)))
            print_score("untrained", Model(recipe.architecture, recipe.settings, untrained))
        model = train(recipe, datasets, options.out / name, start=model, progress=True)
        print_score(name, model)
