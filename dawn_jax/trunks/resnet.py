"""ResNet-18, 34 and 50 up to layer3. Modules carry timm's names, and batch norms are folded into the convolutions."""

from functools import partial
from typing import ClassVar

import flax.linen as nn
from jax import Array
from jax.typing import DTypeLike

from dawn_jax.ops.layers import Conv
from dawn_jax.ops.pooling import blur_pool, max_pool
from dawn_jax.trunks.pretrained import normalize_imagenet


class ResNet18(nn.Module):
    dtype: DTypeLike
    stride: ClassVar[int] = 8
    block_counts: ClassVar[tuple[int, ...]] = 2, 2, 2

    @nn.nowrap
    def _apply_branch(self, x: Array, name: str, width: int, stride: int) -> Array:
        conv = partial(Conv, width, 3, padded=True, dtype=self.dtype)
        return conv(name=f"{name}.conv2")(nn.relu(conv(stride, name=f"{name}.conv1")(x)))

    @nn.compact
    def __call__(self, crops: Array, training: bool) -> list[Array]:
        conv = partial(Conv, padded=True, dtype=self.dtype)
        x = max_pool(nn.relu(conv(64, 7, stride=2, name="conv1")(normalize_imagenet(crops))), padding=1)
        levels = []
        for layer, (width, block_count) in enumerate(zip([64, 128, 256], self.block_counts), 1):
            for block in range(block_count):
                name = f"layer{layer}.{block}"
                stride = 2 if layer > 1 and block == 0 else 1
                y = self._apply_branch(x, name, width, stride)
                shortcut = x if x.shape == y.shape else conv(y.shape[-1], 1, stride, name=f"{name}.downsample.0")(x)
                x = nn.relu(y + shortcut)
            levels.append(x)
        return [blur_pool(levels[0]), *levels[1:]]


class ResNet34(ResNet18):
    block_counts = 3, 4, 6


class ResNet50(ResNet34):
    @nn.nowrap
    def _apply_branch(self, x: Array, name: str, width: int, stride: int) -> Array:
        conv = partial(Conv, padded=True, dtype=self.dtype)
        x = nn.relu(conv(width, name=f"{name}.conv1")(x))
        return conv(4 * width, name=f"{name}.conv3")(nn.relu(conv(width, 3, stride, name=f"{name}.conv2")(x)))
