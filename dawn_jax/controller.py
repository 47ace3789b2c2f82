"""A memory's controller: a layer-norm LSTM, and the signals that are computed from its output (section 3.3)."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array


class LstmCarry(NamedTuple):
    hidden: Array  # (units,)
    cell: Array  # (units,)


class ControllerSignals(NamedTuple):
    key: Array  # (C,)
    strength: Array  # ()
    gates: Array  # (3,)
    decay: Array  # ()
    channel_gate: Array  # (C,): the foreground's residual gate, or the background's subtraction gate


class LayerNormLstm(nn.Module):
    dropout: float

    @nn.compact
    def __call__(self, carry: LstmCarry, inputs: Array, training: bool) -> LstmCarry:
        units = len(carry.hidden)
        gate_logits = nn.Dense(4 * units, use_bias=False, name="mix")(jnp.concatenate([inputs, carry.hidden]))
        input_gate, candidate, forget_gate, output_gate = nn.LayerNorm(feature_axes=(0, 1), name="gates")(
            gate_logits.reshape(4, units)
        )
        candidate = nn.Dropout(self.dropout, deterministic=not training)(jnp.tanh(candidate))
        cell = nn.LayerNorm(name="cell")(carry.cell * nn.sigmoid(forget_gate + 1) + nn.sigmoid(input_gate) * candidate)
        return LstmCarry(jnp.tanh(cell) * nn.sigmoid(output_gate), cell)


class Controller(nn.Module):
    units: int
    dropout: float
    gate_bias: float | None  # added to the channel gate's logit; None fixes the gate at 1

    def setup(self) -> None:
        self.initial = nn.Dense(2 * self.units)
        self.lstm = LayerNormLstm(self.dropout)
        self.signals = _SignalLayers(self.gate_bias)

    def init_carry(self, first: Array) -> LstmCarry:
        """From the first template, (m, m, C)."""
        return LstmCarry(*jnp.split(jnp.tanh(self.initial(first.mean((0, 1)))), 2))

    def __call__(self, carry: LstmCarry, inputs: Array, training: bool) -> tuple[LstmCarry, ControllerSignals]:
        carry = self.lstm(carry, inputs, training)
        return carry, self.signals(carry.hidden, len(inputs))


class _SignalLayers(nn.Module):
    gate_bias: float | None

    @nn.compact
    def __call__(self, hidden: Array, channels: int) -> ControllerSignals:
        key = nn.Dense(channels, name="key")(hidden)  # Eq. 5
        strength, gates, decay = jnp.split(nn.Dense(5, name="scalars")(hidden), [1, 4])
        channel_gate = jnp.ones(channels)
        if self.gate_bias is not None:
            channel_gate = nn.sigmoid(nn.Dense(channels, name="channel_gate")(hidden) + self.gate_bias)
        return ControllerSignals(
            key, nn.softplus(strength[0] + 1), nn.softmax(gates), nn.sigmoid(decay[0]), channel_gate
        )
