"""A tracker from outside the package: it slides a slowly updated template over a search crop."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jaxtrack import Estimate, Functions, Tracker, setting
from jaxtrack.boxes import centre
from jaxtrack.frame import crop

TEMPLATE, SEARCH = 16, 32  # sides, in pixels of a crop


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Settings:
    rate: float = setting(0.05, "how fast the template follows the target", 0, 1, search=(0, 0.5))
    stillness: float = setting(0.1, "cost of moving, per squared pixel of the crop", 0, 100, search=(0, 5))


def view(frame, box, pixels):
    return crop(frame, centre(box), box[2:].mean() * pixels / TEMPLATE, pixels)


def init(weights, settings, frame, box, key):
    return box, view(frame, box, TEMPLATE)


def step(weights, settings, state, frame):
    box, template = state
    search = view(frame, box, SEARCH)
    reach = (SEARCH - TEMPLATE) // 2
    moves = jnp.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    windows = jax.vmap(
        lambda move: jax.lax.dynamic_slice(search, (move[1] + reach, move[0] + reach, 0), template.shape)
    )(moves)
    errors = jnp.abs(windows - template).mean((1, 2, 3))
    best = jnp.argmin(errors + settings.stillness * (moves**2).sum(-1))
    box = box.at[:2].add(moves[best] * box[2:].mean() / TEMPLATE)
    confidence = jnp.exp(-errors[best] / 30)
    return (box, template + settings.rate * (windows[best] - template)), Estimate(box, confidence, confidence < 0.3)


def load(weights=None):
    return Tracker("template", lambda settings, largest_box: Functions(init, step), Settings(), stochastic=False)
