"""The weights that a training run starts from."""

import jax
from flax.traverse_util import flatten_dict, unflatten_dict

from dawn_jax.model import init_variables
from dawn_jax.serialization import Model
from dawn_jax.training.recipe import Recipe
from dawn_jax.trunks import TRUNKS
from dawn_jax.trunks.pretrained import load_pretrained_params
from jaxtrack.arrays import PyTree
from jaxtrack.errors import InputError


def _list_replaced_parts(recipe: Recipe, start: Model) -> set[str]:
    """Return the top-level modules whose weights in `start` belong to another kind of part."""
    old, new = start.architecture, recipe.architecture
    parts = {"trunk", "neck"} if TRUNKS[old.trunk] is not TRUNKS[new.trunk] else set()
    parts |= {"head"} if old.head != new.head else set()
    return parts | ({"foreground_writer", "background_writer"} if old.write_rule != new.write_rule else set())


def make_initial_variables(recipe: Recipe, start: Model | None) -> tuple[PyTree, list[str]]:
    """Return the weights to start from, and the layers among them that `start` does not have.

    New layers are random, as DAWN-RPN's head is on a trained DAWN. A new trunk takes the recipe's pretrained weights.

    Raises:
        InputError: A layer of `start` has another shape, or the recipe would freeze a random trunk.
    """
    variables = init_variables(recipe.architecture, jax.random.key(recipe.seed))
    replaced_parts = _list_replaced_parts(recipe, start) if start else {"trunk"}
    if "trunk" in replaced_parts and recipe.pretrained:
        variables["params"]["trunk"] = load_pretrained_params(recipe.pretrained, variables["params"]["trunk"])
    elif "trunk" in replaced_parts and recipe.optimiser.trunk_rate == 0:
        raise InputError("optimiser.trunk_rate=0 would freeze a random trunk; set `pretrained`, or pass --weights")
    if start is None:
        return variables, []
    parameters = flatten_dict(variables)
    initial = {path: value for path, value in flatten_dict(start.variables).items() if path[1] not in replaced_parts}
    for path in (path for path in parameters if path in initial):
        if initial[path].shape != parameters[path].shape:
            shapes = (
                f"the recipe expects shape {parameters[path].shape}, but the initial weights have {initial[path].shape}"
            )
            raise InputError(f"parameter {'/'.join(path)}: {shapes}")
        parameters[path] = initial[path]
    new_layers = dict.fromkeys("/".join(path[1:-1]) for path in parameters if path not in initial)
    return unflatten_dict(parameters), list(new_layers)
