"""DINOv2 ViT-S/14. Modules carry the names of `facebook/dinov2-small`."""

from functools import partial
from typing import ClassVar

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from dawn_jax.trunks.pretrained import normalize_imagenet

_WIDTH = 384
_HEAD_COUNT = 6
_POSITION_GRID_SIZE = 37
_OUTPUT_DEPTHS = 6, 9, 12


class DinoV2(nn.Module):
    """It sees the largest whole number of patches about the crop's center."""

    dtype: DTypeLike
    stride: ClassVar[int] = 14

    @nn.nowrap
    def _embed_patches(self, crops: Array, grid_size: int) -> Array:
        """(B, S, S, 3) -> (B, 1 + grid_size ** 2, width), with the class token first."""
        side = grid_size * self.stride
        start = (crops.shape[1] - side) // 2
        pixels = normalize_imagenet(crops[:, start : start + side, start : start + side])
        size = self.stride, self.stride
        patches = nn.Conv(_WIDTH, size, size, "VALID", name="embeddings.patch_embeddings.projection")(pixels)
        initializer = nn.initializers.normal(0.02)
        class_token = self.param("embeddings.cls_token", initializer, (1, 1, _WIDTH))
        positions = self.param("embeddings.position_embeddings", initializer, (1, 1 + _POSITION_GRID_SIZE**2, _WIDTH))
        # OpenCV's bicubic kernel is PyTorch's, and differs from JAX's.
        identity = np.eye(_POSITION_GRID_SIZE, dtype=np.float32)
        resize = cv2.resize(identity, (_POSITION_GRID_SIZE, grid_size), interpolation=cv2.INTER_CUBIC)
        grid = positions[0, 1:].reshape(_POSITION_GRID_SIZE, _POSITION_GRID_SIZE, _WIDTH)
        patches += jnp.einsum("yi,xj,ijc->yxc", resize, resize, grid)
        first = jnp.broadcast_to(class_token + positions[:, :1], (len(crops), 1, _WIDTH))
        return jnp.concatenate([first, jax.lax.collapse(patches, 1, 3)], 1)

    @nn.nowrap
    def _apply_block(self, x: Array, name: str) -> Array:
        dense = partial(nn.Dense, dtype=self.dtype)
        scales = [self.param(f"{name}.layer_scale{index}.lambda1", nn.initializers.ones, (_WIDTH,)) for index in (1, 2)]
        y = nn.LayerNorm(name=f"{name}.norm1")(x)
        heads = (
            dense(_WIDTH, name=f"{name}.attention.attention.{part}")(y).reshape(*y.shape[:2], _HEAD_COUNT, -1)
            for part in ("query", "key", "value")
        )
        y = jax.nn.dot_product_attention(*heads).reshape(y.shape)
        x += scales[0] * dense(_WIDTH, name=f"{name}.attention.output.dense")(y)
        y = dense(4 * _WIDTH, name=f"{name}.mlp.fc1")(nn.LayerNorm(name=f"{name}.norm2")(x))
        return x + scales[1] * dense(_WIDTH, name=f"{name}.mlp.fc2")(nn.gelu(y, approximate=False))

    @nn.compact
    def __call__(self, crops: Array, training: bool) -> list[Array]:
        """Return the standardized patch tokens after blocks 6, 9 and 12."""
        grid_size = crops.shape[-2] // self.stride
        x = self._embed_patches(crops.reshape(-1, *crops.shape[-3:]), grid_size)
        levels = []
        for index in range(_OUTPUT_DEPTHS[-1]):
            x = self._apply_block(x, f"encoder.layer.{index}")
            if index + 1 in _OUTPUT_DEPTHS:
                tokens = jax.nn.standardize(x[:, 1:], epsilon=1e-6)
                levels.append(tokens.reshape(*crops.shape[:-3], grid_size, grid_size, _WIDTH))
        return levels
