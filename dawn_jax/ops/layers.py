"""Flax layers."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from dawn_jax.ops.convolution import convolve, pad_spatial
from dawn_jax.ops.winograd import convolve_winograd
from jaxtrack.runtime.policy import get_policy

BATCH_AXIS = "devices"  # the mesh axis over which training splits its batch


class Conv(nn.Module):
    features: int
    size: int = 1
    stride: int = 1
    dilation: int = 1
    padded: bool = False
    depthwise: bool = False
    fuses_input: bool = False  # for size 1: as a matrix product, which a GPU fuses with its input, not its output
    dtype: DTypeLike = jnp.float32
    kernel_init: nn.initializers.Initializer = nn.initializers.glorot_uniform()
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, 1 if self.depthwise else x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape)
        bias = self.param("bias", self.bias_init, (self.features,))
        padding = self.size // 2 * self.dilation if self.padded else 0
        is_winograd = get_policy().convolution == "winograd" and self.has_variable("winograd", "kernel")
        if is_winograd and self.stride == self.dilation == 1:
            return convolve_winograd(pad_spatial(x, padding), self.get_variable("winograd", "kernel")) + bias
        if self.fuses_input and get_policy().convolution == "native":
            return jnp.dot(x, kernel[0, 0].astype(x.dtype), preferred_element_type=self.dtype) + bias.astype(self.dtype)
        y = convolve(x, kernel, self.stride, self.dilation, self.dtype, padding)
        return y + bias.astype(y.dtype)


class PointwiseKernel(nn.Module):
    """The parameters of a 1x1 `Conv`, for callers that transform its kernel before they apply it."""

    features: int

    @nn.compact
    def __call__(self, input_count: int) -> tuple[Array, Array]:
        """Return the kernel (input_count, features) and the bias (features,)."""
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), (1, 1, input_count, self.features))
        return kernel[0, 0], self.param("bias", nn.initializers.zeros, (self.features,))


def batch_norm(x: Array, training: bool, name: str) -> Array:
    """Call inside a compact module. In training the statistics span all devices."""
    norm = nn.BatchNorm(use_running_average=not training, momentum=0.95, epsilon=1e-3, axis_name=BATCH_AXIS, name=name)
    return norm(x).astype(x.dtype)
