"""The paper's trunk, SiamFC's AlexNet without channel groups: 255 -> 22x22x256 and 127 -> 6x6x256."""

from functools import partial
from typing import ClassVar

import flax.linen as nn
from jax import Array
from jax.typing import DTypeLike

from dawn_jax.ops.layers import Conv, batch_norm
from dawn_jax.ops.pooling import max_pool


class AlexNet(nn.Module):
    dtype: DTypeLike
    stride: ClassVar[int] = 8

    @nn.compact
    def __call__(self, crops: Array, training: bool) -> list[Array]:
        conv = partial(Conv, dtype=self.dtype)
        x = max_pool(nn.relu(batch_norm(conv(96, 11, stride=2, name="Conv_0")(crops / 255), training, "BatchNorm_0")))
        x = max_pool(nn.relu(batch_norm(conv(256, 5, name="Conv_1")(x), training, "BatchNorm_1")))
        x = nn.relu(batch_norm(conv(384, 3, name="Conv_2")(x), training, "BatchNorm_2"))
        x = nn.relu(batch_norm(conv(384, 3, name="Conv_3")(x), training, "BatchNorm_3"))
        return [conv(256, 3, name="Conv_4")(x)]
