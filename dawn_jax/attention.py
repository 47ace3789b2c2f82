"""The attention that selects the foreground controller's input (section 3.2 of the paper)."""

from collections.abc import Callable
from typing import Protocol

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from dawn_jax.architecture import Architecture
from dawn_jax.ops.correlation import correlate
from dawn_jax.ops.resampling import average_pool, make_pooling_matrix


def memory_logits(features: Array, template: Array, temperature: float) -> Array:
    """(n, n, C), (m, m, C) -> (a, a): how well each window matches the last frame's template (Eq. 2)."""
    return correlate(features, template) / temperature


def attention_weights(logits: Array) -> Array:
    """(a, a) -> (a, a), summing to 1 (Eq. 1)."""
    return nn.softmax(logits, axis=(-2, -1))


def attend(features: Array, weights: Array) -> Array:
    """(n, n, C), (a, a) -> (C,): the pooled windows (Eq. 3), weighted (Eq. 4) and summed into the LSTM's input."""
    band = make_pooling_matrix(len(features), len(features) - len(weights) + 1)
    cell_weights = (band.T @ weights @ band).astype(features.dtype)  # the same sum, without pooling every channel
    return jnp.tensordot(cell_weights, features, 2, preferred_element_type=jnp.float32)


class AttentionFunction(Protocol):
    def __call__(self, features: Array, template: Array, hidden: Array | None) -> Array:
        """Return logits (a, a), where a = n - m + 1.

        Args:
            features: The search map, (n, n, C).
            template: The last foreground template, (m, m, C).
            hidden: The foreground controller's last output, (units,), or None without that memory.
        """


def _make_memory_attention(architecture: Architecture) -> AttentionFunction:
    return lambda features, template, hidden: memory_logits(features, template, architecture.temperature)


def _compute_uniform_logits(features: Array, template: Array, hidden: Array | None) -> Array:
    return jnp.zeros([len(features) - len(template) + 1] * 2)


class AdditiveAttention(nn.Module):
    """MemTrack's logits, from the controller's last output."""

    architecture: Architecture

    @nn.compact
    def __call__(self, features: Array, template: Array, hidden: Array | None) -> Array:
        if hidden is None:
            return _compute_uniform_logits(features, template, hidden)
        channels = features.shape[-1]
        windows = nn.Dense(channels, name="windows")(average_pool(features, len(template)))
        query = nn.Dense(channels, use_bias=False, name="query")(hidden)
        return nn.Dense(1, use_bias=False, name="score")(jnp.tanh(windows + query))[..., 0]


# Each maps the architecture to a function, or to a Flax module if it has parameters.
ATTENTIONS: dict[str, Callable[[Architecture], AttentionFunction]] = {
    "memory": _make_memory_attention,
    "additive": AdditiveAttention,
    "none": lambda architecture: _compute_uniform_logits,
}
