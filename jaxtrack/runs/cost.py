"""Counts a tracker's parameters and arithmetic."""

import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params

from jaxtrack.datasets import Sequence
from jaxtrack.engine.stream import run_key
from jaxtrack.frame import as_frame
from jaxtrack.runtime.policy import select_policy, use_policy
from jaxtrack.tracker import Tracker, cast_settings

_ELEMENTWISE = {"add", "sub", "mul", "div", "max", "min", "exp", "log", "tanh", "logistic", "sqrt", "rsqrt", "pow"}


def _count_equation_flops(equation: Any) -> int:
    name = equation.primitive.name
    if nested := [_count_jaxpr_flops(jaxpr) for jaxpr in jaxprs_in_params(equation.params)]:
        # A branch may be a step's rare initialization, so the cheapest one counts.
        return min(nested) if name == "cond" else sum(nested) * equation.params.get("length", 1)
    if not equation.outvars or not jax.dtypes.issubdtype(equation.outvars[0].aval.dtype, np.floating):
        return 0
    output_size = equation.outvars[0].aval.size
    if name == "dot_general":
        (contracted_axes, _), _ = equation.params["dimension_numbers"]
        return 2 * output_size * math.prod(equation.invars[0].aval.shape[axis] for axis in contracted_axes)
    if name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        return 2 * output_size * kernel.size // kernel.shape[equation.params["dimension_numbers"].rhs_spec[0]]
    if name.startswith("reduce_"):
        return equation.invars[0].aval.size
    return output_size if name in _ELEMENTWISE else 0


def _count_jaxpr_flops(jaxpr: Any) -> int:
    return sum(map(_count_equation_flops, jaxpr.eqns))


def count_flops(tracker: Tracker, sequence: Sequence) -> int | None:
    """Return the floating-point operations of one step with direct convolutions. A multiply-add counts as two."""
    if tracker.create_instance:
        return None
    box = sequence.boxes[0].astype(np.float32)
    init, step = tracker.build(tracker.settings, box[2:])
    weights, settings, frame = tracker.weights, cast_settings(tracker.settings), as_frame(sequence.images.read(0))
    with use_policy(replace(select_policy("per-core", "cpu"), precision="float32", convolution="native")):
        state = jax.eval_shape(tracker.deferred_init or init, weights, settings, frame, box, run_key())
        return _count_jaxpr_flops(jax.make_jaxpr(step)(weights, settings, state, frame).jaxpr)


def count_parameters(tracker: Tracker) -> int | None:
    """Return the number of learned parameters. Of a class, only its attributes that are PyTorch modules are known."""
    if not tracker.create_instance:
        weights = tracker.weights
        learned = weights.get("params", weights) if isinstance(weights, dict) else weights
        return sum(map(np.size, jax.tree.leaves(learned)))
    instance = tracker.create_instance(tracker.get_keywords(), 0).tracker
    modules = [value for value in [instance, *vars(instance).values()] if hasattr(value, "named_parameters")]
    sizes = {id(parameter): parameter.numel() for module in modules for parameter in module.parameters()}
    return sum(sizes.values()) if modules else None
