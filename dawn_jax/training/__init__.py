"""Training: clips are sampled and rendered on the host, then unrolled through the model that tracks."""

from dawn_jax.training.data.sampler import load_data
from dawn_jax.training.loop import train
from dawn_jax.training.recipe import Recipe, read_recipe

__all__ = ["Recipe", "load_data", "read_recipe", "train"]
