"""A plug-in for DAWN: each memory keeps a running average in every slot, at rates that it learns."""

import flax.linen as nn
import jax.numpy as jnp

from dawn_jax.architecture import Architecture
from dawn_jax.memory import WRITE_RULES


class GatedAverage(nn.Module):
    architecture: Architecture

    @nn.compact
    def __call__(self, bank, access, value, rate):
        similarity = (bank.slots * value).mean((1, 2, 3))  # (slots,)
        gates = nn.Dense(len(similarity), kernel_init=nn.initializers.zeros, name="gate")(similarity)
        weights = rate * nn.sigmoid(gates - jnp.arange(len(gates)))  # later slots change more slowly
        return bank._replace(
            slots=bank.slots + weights[:, None, None, None] * (value - bank.slots),
            filled=bank.filled + weights * (1 - bank.filled),
        )


WRITE_RULES["gated-average"] = GatedAverage
