"""Makes a finished training run one of the shipped models, with the tracking settings that its recipe has now."""

import argparse
from dataclasses import replace
from pathlib import Path

from dawn_jax.serialization import PRETRAINED_DIRECTORY, load_model, save_model
from dawn_jax.training import read_recipe

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["dawn", "dawn-lite", "dawn-rpn"])
    parser.add_argument("run", help="the training run's directory, or the name again to change only the settings")
    options = parser.parse_args()
    settings = read_recipe(Path(__file__).with_name("train") / f"{options.name}.toml").settings
    save_model(
        replace(load_model(options.run), settings=settings),
        PRETRAINED_DIRECTORY / f"{options.name}.safetensors",
        half_precision=True,
    )
