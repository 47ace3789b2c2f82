"""Feature extractors. A trunk is a Flax module `Trunk(dtype)` that satisfies `TrunkFunction`, with a class attribute
`stride`.
"""

from typing import Protocol

from jax import Array
from jax.typing import DTypeLike

from dawn_jax.trunks import mobilenet, resnet
from dawn_jax.trunks.alexnet import AlexNet
from dawn_jax.trunks.dinov2 import DinoV2


class TrunkFunction(Protocol):
    def __call__(self, crops: Array, training: bool) -> list[Array]:
        """RGB crops (..., S, S, 3) in [0, 255] -> feature levels, finest first, each centered on the crop."""


class TrunkType(Protocol):
    @property
    def stride(self) -> int:
        """Of the finest level, in pixels."""

    def __call__(self, dtype: DTypeLike, /) -> TrunkFunction: ...


TRUNKS: dict[str, TrunkType] = {
    "alexnet": AlexNet,
    "dinov2": DinoV2,
    "mobilenetv3": mobilenet.MobileNetV3,
    "mobilenetv3_small_050": mobilenet.MobileNetV3Small050,
    "mobilenetv3_small_075": mobilenet.MobileNetV3Small075,
    "mobilenetv3_small_100": mobilenet.MobileNetV3,
    "mobilenetv3_large_075": mobilenet.MobileNetV3Large075,
    "mobilenetv3_large_100": mobilenet.MobileNetV3Large,
    "resnet18": resnet.ResNet18,
    "resnet34": resnet.ResNet34,
    "resnet50": resnet.ResNet50,
}
