"""Convolution implementations, and the choice between them. experiments/convolutions.py measures each."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxtrack.runtime.policy import get_policy

_MAX_DIAGONAL_CHANNELS = 96


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _matmul(rows: Array, matrix: Array, dtype: DTypeLike) -> Array:
    """(n, k) @ (k, m) in float32 from inputs rounded to `dtype`; autodiff would leave the backward pass unrounded."""
    return jnp.dot(rows.astype(dtype), matrix.astype(dtype), preferred_element_type=jnp.float32)


def _matmul_forward(rows: Array, matrix: Array, dtype: DTypeLike) -> tuple[Array, tuple[Array, Array]]:
    return _matmul(rows, matrix, dtype), (rows, matrix)


def _matmul_backward(dtype: DTypeLike, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    rows, matrix = saved
    return _matmul(gradient, matrix.T, dtype).astype(rows.dtype), _matmul(rows.T, gradient, dtype).astype(matrix.dtype)


_matmul.defvjp(_matmul_forward, _matmul_backward)


def _mix_channels(x: Array, kernel: Array, dtype: DTypeLike) -> Array:
    return _matmul(x.reshape(-1, x.shape[-1]), kernel.reshape(x.shape[-1], -1), dtype).reshape(*x.shape[:-1], -1)


def pad_spatial(x: Array, amount: int) -> Array:
    return jnp.pad(x, [(0, 0)] * (x.ndim - 3) + [(amount, amount)] * 2 + [(0, 0)]) if amount else x


def slice_taps(x: Array, axis: int, size: int, stride: int = 1, dilation: int = 1) -> list[Array]:
    """Return the input of each of `size` kernel taps along `axis`."""
    span = x.shape[axis] - (size - 1) * dilation
    return [jax.lax.slice_in_dim(x, tap * dilation, tap * dilation + span, stride, axis) for tap in range(size)]


def convolve_native(x: Array, kernel: Array, stride: int, dilation: int, dtype: DTypeLike, padding: int = 0) -> Array:
    """XLA's convolution, which pads without a copy. The result is in `dtype`."""
    y = jax.lax.conv_general_dilated(
        x.reshape(-1, *x.shape[-3:]).astype(dtype),
        kernel.astype(dtype),
        (stride, stride),
        [(padding, padding)] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )
    return y.reshape(*x.shape[:-3], *y.shape[1:])


def convolve_im2col(x: Array, kernel: Array, stride: int, dilation: int, dtype: DTypeLike) -> Array:
    """One matrix product over whole patches."""
    taps = (len(kernel), stride, dilation)
    patches = [tap for row in slice_taps(x.astype(dtype), -3, *taps) for tap in slice_taps(row, -2, *taps)]
    return _mix_channels(jnp.concatenate(patches, -1), kernel, dtype)


def convolve_rows(x: Array, kernel: Array, stride: int, dilation: int, dtype: DTypeLike) -> Array:
    """Concatenate the column taps, take one matrix product for all kernel rows, and add the row taps."""
    size = len(kernel)
    taps = (len(kernel), stride, dilation)
    rows = _mix_channels(
        jnp.concatenate(slice_taps(x.astype(dtype), -2, *taps), -1), kernel.transpose(1, 2, 0, 3), dtype
    )
    return reduce(jnp.add, (slice_taps(part, -3, *taps)[row] for row, part in enumerate(jnp.split(rows, size, -1))))


def convolve_shifted(x: Array, kernel: Array, stride: int, dilation: int, dtype: DTypeLike) -> Array:
    """Multiply-adds of shifted slices, for depthwise kernels and those with few input channels."""
    taps = (len(kernel), stride, dilation)
    inputs = kernel.shape[2]
    channels = (
        channel
        for row in slice_taps(jax.lax.optimization_barrier(x), -3, *taps)
        for tap in slice_taps(row, -2, *taps)
        for channel in ([tap] if inputs == 1 else jnp.split(tap, inputs, -1))
    )
    # With `lax`, since `jnp` takes several times as long to trace these hundreds of terms.
    weights = kernel.astype(x.dtype).reshape(-1, *[1] * (x.ndim - 2), kernel.shape[3])
    terms = (jax.lax.mul(channel, jax.lax.slice_in_dim(weights, tap, tap + 1)) for tap, channel in enumerate(channels))
    return reduce(jax.lax.add, terms)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def convolve_depthwise(x: Array, kernel: Array, stride: int, dilation: int) -> Array:
    """`convolve_shifted` with a backward pass of the same form. Autodiff would pad the gradient once for each tap."""
    return convolve_shifted(x, kernel, stride, dilation, x.dtype)


def _depthwise_forward(x: Array, kernel: Array, stride: int, dilation: int) -> tuple[Array, tuple[Array, Array]]:
    return convolve_depthwise(x, kernel, stride, dilation), (x, kernel)


def _depthwise_backward(stride: int, dilation: int, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = saved
    reach = (len(kernel) - 1) * dilation
    padding = [(reach, reach + (size - reach - 1) % stride, stride - 1) for size in x.shape[-3:-1]]
    spread = jax.lax.pad(gradient, gradient.dtype.type(0), [(0, 0, 0)] * (x.ndim - 3) + padding + [(0, 0, 0)])
    _, pull_back_kernel = jax.vjp(lambda kernel: convolve_shifted(x, kernel, stride, dilation, x.dtype), kernel)
    return convolve_shifted(spread, kernel[::-1, ::-1], 1, dilation, x.dtype), pull_back_kernel(gradient)[0]


convolve_depthwise.defvjp(_depthwise_forward, _depthwise_backward)


def convolve(
    x: Array, kernel: Array, stride: int = 1, dilation: int = 1, dtype: DTypeLike = jnp.float32, padding: int = 0
) -> Array:
    """(..., H, W, I) with (k, k, I, O), or (k, k, 1, I) per channel -> (..., H', W', O).

    The result is in `dtype` where the execution policy selects the native convolution, and else in float32.
    """
    inputs = x.shape[-1]
    if get_policy().convolution == "native":
        if kernel.shape[2] == 1 and inputs <= _MAX_DIAGONAL_CHANNELS and dtype == jnp.bfloat16:
            # cuDNN fuses the bias and activation only into dense convolutions, whose extra products cost less.
            kernel = kernel * jnp.eye(inputs, dtype=kernel.dtype)
        return convolve_native(x, kernel, stride, dilation, dtype, padding)
    x = pad_spatial(x, padding)
    if kernel.shape[2] != inputs:
        return convolve_depthwise(x, kernel, stride, dilation)
    if inputs < 8 and len(kernel) <= 3:
        return convolve_shifted(x, kernel, stride, dilation, dtype)
    if inputs < 8:
        return convolve_native(x, kernel, stride, dilation, jnp.float32)
    implementation = convolve_rows if stride == 1 and kernel.shape[3] <= inputs <= 64 else convolve_im2col
    return implementation(x, kernel, stride, dilation, dtype)
