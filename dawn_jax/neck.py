"""Fuses a trunk's levels into one feature map, whose cells are normalized so that their products are cosines."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from dawn_jax.ops.layers import Conv, batch_norm
from dawn_jax.ops.resampling import upsample_2x


class Neck(nn.Module):
    channels: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, levels: list[Array], training: bool) -> Array:
        """Levels at the finest one's stride or twice it -> (..., n, n, channels), each cell with a mean square of 1."""
        conv = partial(Conv, self.channels, dtype=self.dtype)
        cells = levels[0].shape[-2]
        fine = jnp.concatenate([level for level in levels if level.shape[-2] == cells], -1)
        x = batch_norm(conv(name="fine")(fine), training, "fine_norm")
        if coarse := [level for level in levels if level.shape[-2] != cells]:
            x += upsample_2x(
                batch_norm(conv(name="coarse")(jnp.concatenate(coarse, -1)), training, "coarse_norm"), cells
            )
        x += conv(name="mix", kernel_init=nn.initializers.zeros)(nn.relu(x))
        mean_square = jnp.mean(x.astype(jnp.float32) ** 2, axis=-1, keepdims=True)
        return (x * jax.lax.rsqrt(mean_square + 1e-6)).astype(x.dtype)
