"""MobileNetV3 up to stride 16. Modules carry timm's names, and batch norms are folded into the convolutions."""

from functools import partial
from typing import ClassVar, NamedTuple

import flax.linen as nn
from jax import Array
from jax.typing import DTypeLike

from dawn_jax.ops.layers import Conv
from dawn_jax.ops.pooling import blur_pool
from dawn_jax.trunks.pretrained import normalize_imagenet


class _Block(NamedTuple):
    name: str
    expansion: float
    kernel_size: int
    stride: int
    channels: int
    has_excitation: bool
    has_hard_swish: bool


_SMALL_BLOCKS = (
    _Block("0.0", 1, 3, 2, 16, True, False),
    _Block("1.0", 4.5, 3, 2, 24, False, False),
    _Block("1.1", 3.67, 3, 1, 24, False, False),
    _Block("2.0", 4, 5, 2, 40, True, True),
    _Block("2.1", 6, 5, 1, 40, True, True),
    _Block("2.2", 6, 5, 1, 40, True, True),
    _Block("3.0", 3, 5, 1, 48, True, True),
    _Block("3.1", 3, 5, 1, 48, True, True),
)
_LARGE_BLOCKS = (
    _Block("0.0", 1, 3, 1, 16, False, False),
    _Block("1.0", 4, 3, 2, 24, False, False),
    _Block("1.1", 3, 3, 1, 24, False, False),
    _Block("2.0", 3, 5, 2, 40, True, False),
    _Block("2.1", 3, 5, 1, 40, True, False),
    _Block("2.2", 3, 5, 1, 40, True, False),
    _Block("3.0", 6, 3, 2, 80, False, True),
    _Block("3.1", 2.5, 3, 1, 80, False, True),
    _Block("3.2", 2.3, 3, 1, 80, False, True),
    _Block("3.3", 2.3, 3, 1, 80, False, True),
    _Block("4.0", 6, 3, 1, 112, True, True),
    _Block("4.1", 6, 3, 1, 112, True, True),
)


def _round_channels(count: float) -> int:
    """Return the nearest multiple of 8, or the next if that is over a tenth lower."""
    rounded = max(int(count + 4) // 8 * 8, 8)
    return rounded + 8 if rounded < 0.9 * count else rounded


class MobileNetV3(nn.Module):
    """timm's `mobilenetv3_small_100`."""

    dtype: DTypeLike
    stride: ClassVar[int] = 8
    width: ClassVar[float] = 1.0
    blocks: ClassVar[tuple[_Block, ...]] = _SMALL_BLOCKS
    output_blocks: ClassVar[tuple[str, ...]] = "0.0", "1.1", "2.2", "3.1"  # the first has stride 4

    @nn.compact
    def __call__(self, crops: Array, training: bool) -> list[Array]:
        conv = partial(Conv, padded=True, dtype=self.dtype)
        squeeze = partial(Conv, fuses_input=True)
        x = nn.hard_swish(conv(16, 3, stride=2, name="conv_stem")(normalize_imagenet(crops)))
        outputs = {}
        for block in self.blocks:
            name = f"blocks.{block.name}"
            activation = nn.hard_swish if block.has_hard_swish else nn.relu
            expanded = _round_channels(block.expansion * x.shape[-1])
            has_expansion = block.expansion != 1
            y = activation(conv(expanded, name=f"{name}.conv_pw")(x)) if has_expansion else x
            y = activation(conv(expanded, block.kernel_size, block.stride, depthwise=True, name=f"{name}.conv_dw")(y))
            if block.has_excitation:
                pooled = y.mean((-3, -2), keepdims=True)
                pooled = nn.relu(squeeze(_round_channels(expanded / 4), name=f"{name}.se.conv_reduce")(pooled))
                y = y * nn.hard_sigmoid(squeeze(expanded, name=f"{name}.se.conv_expand")(pooled)).astype(y.dtype)
            channels = _round_channels(self.width * block.channels)
            y = conv(channels, name=f"{name}.conv_pwl" if has_expansion else f"{name}.conv_pw")(y)
            x = outputs[block.name] = x + y if x.shape == y.shape else y
        finest, *others = (outputs[name] for name in self.output_blocks)
        return [blur_pool(finest), *others]


class MobileNetV3Small075(MobileNetV3):
    width = 0.75


class MobileNetV3Small050(MobileNetV3):
    width = 0.5


class MobileNetV3Large(MobileNetV3):
    blocks = _LARGE_BLOCKS
    output_blocks = "1.1", "2.2", "3.3", "4.1"


class MobileNetV3Large075(MobileNetV3Large):
    width = 0.75
