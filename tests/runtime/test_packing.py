import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtrack.runtime.packing import pack_tree, unpack_tree

MIXED_TREE = {
    "scalar": np.float32(0.1),
    "matrix": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "empty": np.zeros((0, 4), np.float32),
    "device": jnp.array([1.5, -2]),
    "large": np.arange(2000, dtype=np.float32),
    "others": (np.int32(2**24 + 1), np.array([True, False]), jnp.ones(3, jnp.bfloat16), None),
}


@pytest.mark.parametrize(("tree", "array_count"), [(MIXED_TREE, 5), (None, 1)])
def test_packed_tree_has_fewer_arrays_and_unpacks_exactly(tree, array_count):
    packed, layout = pack_tree(tree)
    assert len(jax.tree.leaves(packed)) == array_count
    unpacked = jax.jit(unpack_tree, static_argnums=1)(packed, layout)
    jax.tree.map(lambda actual, expected: np.testing.assert_array_equal(actual, expected, strict=True), unpacked, tree)
