"""The hyperparameters that determine a DAWN model's weights. The defaults are the paper's."""

from dataclasses import dataclass
from typing import Literal

from jaxtrack.arrays import AnyArray
from jaxtrack.settings import setting


@dataclass(frozen=True)
class Architecture:
    trunk: str = setting("alexnet", "a key of dawn_jax.trunks.TRUNKS, such as alexnet, resnet18 or dinov2")
    channels: int = setting(0, "fuse the trunk's levels into this many normalized channels; 0 uses its last", 0, 1024)
    head: str = setting("correlation", "a key of dawn_jax.heads.HEADS: correlation, rpn or parts")
    head_channels: int = setting(256, "width of the rpn and parts heads", 8, 1024)
    response_bias: float = setting(0.0, "added to the logits of the correlation and rpn heads", -20, 20)
    bfloat16: bool = setting(False, "round the inputs of convolutions to bfloat16, on devices where that is faster")

    search_size: int = setting(255, "side of the search crop, in pixels", 65, 511)
    target_size: int = setting(127, "side of the target with its context, in pixels of a crop", 31, 255)
    context: float = setting(0.16, "margin about the target, as a fraction of w + h", 0, 2)
    template_cells: int = setting(6, "side of a template, m", 1, 16)

    attention: str = setting("memory", "a key of dawn_jax.attention.ATTENTIONS: memory, additive or none")
    temperature: float = setting(1.0, "divides the logits of memory attention", 1e-3, 1e6)
    foreground: bool = setting(True, "keep a memory of the target")
    background: bool = setting(True, "keep a memory of its surroundings, and subtract it")
    slots: int = setting(8, "templates in each memory", 1, 64)
    controller_size: int = setting(512, "units of each LSTM", 4, 2048)
    dropout: float = setting(0.2, "dropout rate inside the LSTMs, in training", 0, 0.9)
    writes: Literal["crops", "features"] = setting("crops", "write two more trunk passes, or regions of the search map")
    normalised_read: bool = setting(False, "do not let empty slots shrink what is read")
    gated_subtraction: bool = setting(False, "let the background controller scale each channel that it subtracts")
    write_rule: str = setting("gated", "a key of dawn_jax.memory.WRITE_RULES; gated is Eq. 6")
    cross_attention: bool = setting(False, "let each search cell attend to the first box and to the recent ones")

    def context_side(self, size: AnyArray) -> AnyArray:
        """(..., 2) -> (...): the side of the square that contains a box of this width and height, with its context."""
        margin = self.context * (size[..., 0] + size[..., 1])
        return ((size[..., 0] + margin) * (size[..., 1] + margin)) ** 0.5

    def search_side(self, size: AnyArray) -> AnyArray:
        """(..., 2) -> (...): the side of the search region of a box of this width and height."""
        return self.context_side(size) * (self.search_size / self.target_size)

    @property
    def nominal_side(self) -> float:
        """Side of a square target, in pixels of a crop."""
        return self.target_size / (1 + 2 * self.context)
