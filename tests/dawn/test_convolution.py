import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dawn_jax.ops import convolution, winograd
from dawn_jax.serialization import load_model
from dawn_jax.tracker import as_tracker
from jaxtrack import Stream
from jaxtrack.datasets.synthetic import generate_sequence
from jaxtrack.runtime.policy import ExecutionPolicy, use_policy


@pytest.mark.parametrize(
    "implementation", [convolution.convolve_im2col, convolution.convolve_rows, convolution.convolve_shifted]
)
@pytest.mark.parametrize(("size", "stride", "dilation", "inputs"), [(3, 1, 1, 3), (3, 2, 1, 2), (2, 1, 3, 3)])
def test_convolutions_match_lax(implementation, size, stride, dilation, inputs):
    rng = np.random.default_rng(0)
    x = jnp.asarray(rng.normal(size=(2, 9, 11, inputs)))
    kernel = jnp.asarray(rng.normal(size=(size, size, inputs, 5)))

    def value_and_gradients(function):
        return jax.jit(
            jax.value_and_grad(lambda *inputs: jnp.sin(function(*inputs, stride, dilation, jnp.float32)).sum(), (0, 1))
        )(x, kernel)

    for actual, expected in zip(
        *map(jax.tree.leaves, map(value_and_gradients, [implementation, convolution.convolve_native]))
    ):
        np.testing.assert_allclose(actual, expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(("size", "stride", "dilation"), [(3, 1, 1), (3, 2, 1), (2, 3, 2)])
def test_depthwise_gradients_match_lax(size, stride, dilation):
    rng = np.random.default_rng(0)
    inputs = jnp.asarray(rng.normal(size=(2, 9, 12, 4))), jnp.asarray(rng.normal(size=(size, size, 1, 4)))

    def compute_gradients(function):
        return jax.jit(jax.grad(lambda *inputs: jnp.sin(function(*inputs, stride, dilation)).sum(), (0, 1)))(*inputs)

    expected = compute_gradients(lambda *arguments: convolution.convolve_native(*arguments, jnp.float32))
    for actual_gradient, expected_gradient in zip(compute_gradients(convolution.convolve_depthwise), expected):
        np.testing.assert_allclose(actual_gradient, expected_gradient, atol=2e-4)


@pytest.mark.parametrize("shape", [(3, 3), (15, 10), (2, 3, 8, 13)])
def test_winograd_convolution_matches_lax(shape):
    rng = np.random.default_rng(0)
    x = rng.random((*shape, 32), np.float32)
    kernel = rng.normal(0, 0.1, (3, 3, 32, 5)).astype(np.float32)
    np.testing.assert_allclose(
        winograd.convolve_winograd(x, winograd.transform_kernel(kernel)),
        convolution.convolve_native(x, kernel, 1, 1, jnp.float32),
        atol=1e-4,
    )


def test_winograd_kernels_give_the_same_estimate():
    sequence = generate_sequence(3, frame_count=2)
    estimates = []
    for implementation in ("winograd", "native"):
        with use_policy(ExecutionPolicy("cpu", "per-core", "float32", "winograd")):
            tracker = as_tracker("dawn-lite", load_model("dawn-lite"))
        with use_policy(ExecutionPolicy("cpu", "per-core", "float32", implementation)):
            stream = Stream(tracker)
        stream.init(sequence.frames.read(0), sequence.boxes[0])
        estimate = stream.update(sequence.frames.read(1))
        estimates.append([*estimate.box, estimate.confidence])
    assert tracker.weights["winograd"]
    np.testing.assert_allclose(*estimates, atol=1e-3)


def test_depthwise_convolution_matches_lax():
    x = jax.random.normal(jax.random.key(0), (9, 9, 4))
    kernel = jax.random.normal(jax.random.key(1), (3, 3, 1, 4))
    np.testing.assert_allclose(
        convolution.convolve(x, kernel, 2), convolution.convolve_native(x, kernel, 2, 1, jnp.float32), atol=1e-5
    )
