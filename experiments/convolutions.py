"""Times each convolution implementation on the trunks' shapes, for one crop."""

import timeit

import jax
import jax.numpy as jnp

from dawn_jax.ops import convolution

# side, inputs, outputs, kernel, stride
SHAPES = [
    (163, 3, 16, 3, 2),
    (199, 3, 64, 7, 2),
    (51, 64, 64, 3, 1),
    (51, 64, 128, 3, 2),
    (27, 128, 128, 3, 1),
    (15, 256, 256, 3, 1),
]
IMPLEMENTATIONS = ["native", "im2col", "rows", "shifted"]
_CROPS = 16


def measure_milliseconds(implementation: str, side: int, inputs: int, outputs: int, size: int, stride: int) -> float:
    convolve = getattr(convolution, f"convolve_{implementation}")
    dtype = jnp.float32 if inputs < 8 else jnp.bfloat16
    arguments = jnp.ones((_CROPS, side, side, inputs)), jnp.ones((size, size, inputs, outputs), dtype)
    run = jax.jit(lambda crops, kernel: jax.lax.map(lambda crop: convolve(crop, kernel, stride, 1, dtype), crops))
    return min(timeit.repeat(lambda: run(*arguments).block_until_ready(), number=1, repeat=6)) / _CROPS * 1000


if __name__ == "__main__":
    print(f"JAX {jax.__version__}, ms per crop")
    for shape in SHAPES:
        names = IMPLEMENTATIONS if shape[1] < 8 else IMPLEMENTATIONS[:-1]
        print(
            "side {}, {} -> {}, kernel {}, stride {}:".format(*shape),
            *(f"{name} {measure_milliseconds(name, *shape):.2f}" for name in names),
        )
