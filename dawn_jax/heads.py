"""Heads compute a score, and optionally a box, at every position from the search map and the templates.

A head is a Flax module `Head(architecture, stride, dtype)` that satisfies `HeadFunction`. The layers' names are part of
the weights format.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from dawn_jax.architecture import Architecture
from dawn_jax.ops.convolution import convolve
from dawn_jax.ops.correlation import align_similarities, compute_similarities, correlate
from dawn_jax.ops.layers import Conv, PointwiseKernel, batch_norm
from dawn_jax.ops.resampling import get_cell_centers
from jaxtrack.arrays import Floats
from jaxtrack.boxes import from_center


class Proposals(NamedTuple):
    logits: Array  # (B, a, a, anchors)
    boxes: Array | None  # (B, a, a, anchors, 4), in crop pixels from the crop's center; None: search over scales
    anchors: Floats | None = None  # (a, a, anchors, 4), where the boxes are regressed from several


class HeadFunction(Protocol):
    def __call__(self, features: Array, template: Array, first: Array, training: bool) -> Proposals:
        """From search maps (B, n, n, C), and the templates of Eq. 7 and of the first frame, both (B, m, m, C)."""


class Head(nn.Module):
    architecture: Architecture
    stride: int
    dtype: DTypeLike

    def make_anchors(self, cells: int, sizes: Floats) -> Floats:
        """(anchors, 2), for a target of 64 pixels -> (cells, cells, anchors, 4)."""
        return from_center(
            get_cell_centers(cells, self.stride)[:, :, None], sizes * self.architecture.nominal_side / 64
        )


def apply_box_deltas(anchors: Floats, deltas: Array) -> Array:
    """SiamRPN's box regression: offsets in anchor sides, and logarithms of size ratios."""
    sizes = anchors[..., 2:]
    return from_center(
        anchors[..., :2] + sizes * (0.5 + deltas[..., :2]), sizes * jnp.exp(jnp.clip(deltas[..., 2:], -3, 3))
    )


class CorrelationHead(Head):
    """The paper's response map (Eq. 8), followed by MemTrack's batch norm."""

    @nn.compact
    def __call__(self, features: Array, template: Array, first: Array, training: bool) -> Proposals:
        response = batch_norm(jax.vmap(correlate)(features, template)[..., None], training, "BatchNorm_0")
        return Proposals(response + self.architecture.response_bias, None)


class RegionProposalHead(Head):
    """SiamRPN's five anchors, with per-channel correlation."""

    @nn.compact
    def __call__(self, features: Array, template: Array, first: Array, training: bool) -> Proposals:
        sizes = np.array([[104, 32], [88, 40], [64, 64], [40, 80], [32, 96]], np.float32)

        def apply_layer(x: Array, size: int, conv_name: str, norm_name: str) -> Array:
            x = Conv(self.architecture.head_channels, size, dtype=self.dtype, name=conv_name)(x)
            return nn.relu(batch_norm(x, training, norm_name))

        def apply_branch(output_count: int, convs: Sequence[str], norms: Sequence[str]) -> Array:
            search_map = apply_layer(features, 3, convs[0], norms[0])
            kernels = apply_layer(template, 3, convs[1], norms[1])[:, :, :, None]
            matches = apply_layer(jax.vmap(convolve)(search_map, kernels), 1, convs[2], norms[2])
            return Conv(output_count, kernel_init=nn.initializers.normal(0.01), name=convs[3])(matches)

        # The layers of the search map, the template, the correlation and, for convolutions, the output.
        logits = apply_branch(
            len(sizes), ["Conv_0", "Conv_1", "Conv_3", "Conv_2"], ["BatchNorm_0", "BatchNorm_1", "BatchNorm_2"]
        )
        deltas = apply_branch(
            4 * len(sizes), ["Conv_4", "Conv_5", "Conv_7", "Conv_6"], ["BatchNorm_3", "BatchNorm_4", "BatchNorm_5"]
        )
        anchors = self.make_anchors(logits.shape[1], sizes)
        return Proposals(
            logits + self.architecture.response_bias,
            apply_box_deltas(anchors, deltas.reshape(*logits.shape, 4)),
            anchors,
        )


class PartsHead(Head):
    """Region proposals from one anchor, computed from the terms of Eq. 8 before they are summed.

    The similarity of a cell to each part of the template indicates the target's edges. The first frame's template is
    matched too, because the memory accumulates the tracker's errors and only the first box gives the true size.
    """

    @nn.compact
    def __call__(self, features: Array, template: Array, first: Array, training: bool) -> Proposals:
        conv = partial(Conv, self.architecture.head_channels, dtype=self.dtype)
        channels = features.shape[-1]
        m = template.shape[1]
        x = nn.relu(batch_norm(self._project_matches(features, template, first), training, "BatchNorm_0"))
        # The two unpadded convolutions have a receptive field of m x m cells, which gives the correlation's grid.
        x = nn.relu(batch_norm(conv(2 if m % 2 == 0 else 3, name="Conv_1")(x), training, "BatchNorm_1"))
        parts = jax.vmap(align_similarities)(jax.vmap(compute_similarities)(features, template * (4 / channels)))
        parts = jnp.moveaxis(jax.lax.collapse(parts, 1, 3), 1, -1)
        x = conv(3, dilation=(m - 2) // 2, name="Conv_2")(x) + conv(name="Conv_3")(parts)
        x = nn.relu(batch_norm(x, training, "BatchNorm_2"))
        for conv_name, norm_name, dilation in [("Conv_4", "BatchNorm_3", m // 2), ("Conv_5", "BatchNorm_4", 1)]:
            residual = conv(3, dilation=dilation, padded=True, name=conv_name)(x)
            x = nn.relu(x + batch_norm(residual, training, norm_name))
        outputs = Conv(5, kernel_init=nn.initializers.zeros, fuses_input=True, name="Conv_6")(x)
        anchors = self.make_anchors(x.shape[1], np.array([[64, 64]], np.float32))
        return Proposals(outputs[..., :1] - 4, apply_box_deltas(anchors, outputs[..., None, 1:] / 2))

    @nn.nowrap
    def _project_matches(self, features: Array, template: Array, first: Array) -> Array:
        """(B, n, n, head_channels): a 1x1 convolution of four maps, concatenated.

        They are the similarities to each cell of `template`, and of `first`; the features times the template's mean;
        and the features. All are linear in the features, so they fold into one matrix per item and are never built.
        """
        channels = features.shape[-1]
        cell_count = template.shape[1] ** 2
        kernel, bias = PointwiseKernel(self.architecture.head_channels, name="Conv_0")(2 * (cell_count + channels))
        cell_kernel, product_kernel, feature_kernel = jnp.split(kernel, [2 * cell_count, 2 * cell_count + channels])
        cells = jax.lax.collapse(jnp.concatenate([template, first], 1), 1, 3) * (4 / channels)
        matrices = cells.mT @ cell_kernel + template.mean((1, 2))[..., None] * product_kernel + feature_kernel / 2
        projected = jax.lax.collapse(features, 1, 3) @ matrices.astype(features.dtype) + bias.astype(features.dtype)
        return projected.reshape(*features.shape[:3], -1)


HEADS: dict[str, Callable[[Architecture, int, DTypeLike], HeadFunction]] = {
    "correlation": CorrelationHead,
    "rpn": RegionProposalHead,
    "parts": PartsHead,
}
