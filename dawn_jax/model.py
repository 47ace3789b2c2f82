"""The network. Callers run `init_memory`, then `recall`, `predict_boxes` and `write_memory` on each frame."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from dawn_jax import memory, writes
from dawn_jax.architecture import Architecture
from dawn_jax.attention import ATTENTIONS, attend, attention_weights, memory_logits
from dawn_jax.controller import Controller, LstmCarry
from dawn_jax.cross_attention import CrossAttention, extract_reference
from dawn_jax.heads import HEADS, Proposals
from dawn_jax.neck import Neck
from dawn_jax.ops.resampling import average_pool
from dawn_jax.parts import check_parts
from dawn_jax.trunks import TRUNKS
from jaxtrack.arrays import PyTree
from jaxtrack.errors import InputError
from jaxtrack.runtime.policy import get_policy


class MemoryBranch(NamedTuple):
    carry: LstmCarry
    bank: memory.Bank


class Memories(NamedTuple):
    first: Array  # (m, m, C): the first frame's target
    previous: Array  # (m, m, C): the last foreground template, which drives attention
    foreground: MemoryBranch | None
    background: MemoryBranch | None
    references: Array | None = None  # (2, cells, C): the first frame's and the recent one, for cross-attention


class Appearance(NamedTuple):
    """The values that one frame writes to the two memories."""

    target: Array  # (m, m, C)
    background: Array | None  # (m, m, C)
    reference: Array | None = None  # (cells, C)


class MemoryReadout(NamedTuple):
    memories: Memories  # with the controllers advanced, and nothing written yet
    template: Array  # (m, m, C): Eq. 7
    attention_logits: Array  # (a, a)
    foreground: memory.Access | None
    background: memory.Access | None
    features: Array  # (n, n, C): the search map for the head, with the cross-attention's residual
    inside_probability: Array | None  # (n, n, 2), by the cross-attention to each reference


class Gains(NamedTuple):
    """Multipliers for ablating and tuning a trained model: 0 switches a part off."""

    attention: Array | float = 1.0
    foreground: Array | float = 1.0
    background: Array | float = 1.0
    cross_attention: Array | float = 1.0


_AS_TRAINED = Gains()


class Dawn(nn.Module):
    architecture: Architecture

    @property
    def stride(self) -> int:
        return TRUNKS[self.architecture.trunk].stride

    @property
    def _attention_name(self) -> str:
        """The name of its parameters in a weights file."""
        return f"{self.architecture.attention}_attention"

    def setup(self) -> None:
        architecture = self.architecture
        check_parts(architecture)
        if architecture.target_size >= architecture.search_size:
            raise InputError(
                f"target_size {architecture.target_size} must be less than search_size {architecture.search_size}"
            )
        if architecture.cross_attention and not (architecture.channels and architecture.writes == "features"):
            raise InputError('cross_attention needs channels above 0, and writes="features"')
        dtype = jnp.dtype(get_policy().precision if architecture.bfloat16 else jnp.float32)
        self.trunk = TRUNKS[architecture.trunk](dtype)
        self.neck = Neck(architecture.channels, dtype)
        self.head = HEADS[architecture.head](architecture, self.stride, dtype)
        setattr(self, self._attention_name, ATTENTIONS[architecture.attention](architecture))
        self.label_transfer = CrossAttention()
        self.foreground_writer = memory.WRITE_RULES[architecture.write_rule](architecture)
        self.background_writer = memory.WRITE_RULES[architecture.write_rule](architecture)
        self.foreground_controller = Controller(architecture.controller_size, architecture.dropout, 0.0)
        subtraction_bias = -1.0 if architecture.gated_subtraction else None
        self.background_controller = Controller(architecture.controller_size, architecture.dropout, subtraction_bias)

    def compute_levels(self, crops: Array, training: bool = False) -> list[Array]:
        return self.trunk(crops, training)

    def fuse_levels(self, levels: list[Array], training: bool = False) -> Array:
        return self.neck(levels, training) if self.architecture.channels else levels[-1]

    def embed(self, crops: Array, training: bool = False) -> Array:
        """(..., S, S, 3) in [0, 255] -> (..., n, n, C)."""
        return self.fuse_levels(self.compute_levels(crops, training), training)

    def extract_from_crop(self, centered_crop: Array, embed: Callable[[Array], Array] | None = None) -> Appearance:
        """Return the paper's write values, from search-sized crops (..., S, S, 3) that are centered on the target."""
        embed = embed or self.embed
        m = self.architecture.template_cells
        target, surroundings = writes.make_paper_crops(self.architecture, centered_crop)
        cells = embed(target)
        start = (cells.shape[-2] - m) // 2
        if start < 0 or 2 * start + m != cells.shape[-2]:  # an off-center template would drift with every write
            raise InputError(
                f"template_cells={m} cannot be centered in the {cells.shape[-2]} cells that the trunk gives for "
                "target_size; with writes='crops' they must be as many, or an even number more"
            )
        background = None
        if self.architecture.background:
            features = embed(surroundings)
            background = average_pool(features, features.shape[-2] - m + 1)
        template = cells[..., start : start + m, start : start + m, :]
        return Appearance(template.astype(jnp.float32), background)  # the memories are float32 under every policy

    def extract_from_map(self, features: Array, box: Array, logits: Array | None = None) -> Appearance:
        """Return write values from the search map, with no further trunk pass. The first frame has no `logits` yet."""
        architecture = self.architecture
        target = writes.extract_target(architecture, features, box, self.stride)
        reference = extract_reference(features, box, self.stride) if architecture.cross_attention else None
        if not architecture.background:
            return Appearance(target, None, reference)
        if logits is None:
            logits = memory_logits(features, target, architecture.temperature) * (architecture.attention == "memory")
        return Appearance(
            target, writes.extract_background(architecture, features, logits, box, self.stride), reference
        )

    def init_memory(self, first: Appearance) -> Memories:
        def init_branch(controller: Controller, value: Array | None) -> MemoryBranch | None:
            if value is None:
                return None
            return MemoryBranch(controller.init_carry(value), memory.init_bank(value, self.architecture.slots))

        foreground = init_branch(self.foreground_controller, first.target if self.architecture.foreground else None)
        background = init_branch(self.background_controller, first.background)
        references = None if first.reference is None else jnp.stack([first.reference] * 2)
        return Memories(first.target, first.target, foreground, background, references)

    def recall(
        self, memories: Memories, features: Array, gains: Gains = _AS_TRAINED, training: bool = False
    ) -> MemoryReadout:
        """Attend to the search map (n, n, C), step the controllers, and read both memories."""
        foreground = memories.foreground
        background = memories.background
        hidden = foreground.carry.hidden if foreground else None
        logits = gains.attention * getattr(self, self._attention_name)(features, memories.previous, hidden)
        template = memories.first
        background_template = jnp.zeros(())
        foreground_access = background_access = None
        if foreground:
            observation = attend(features, attention_weights(logits))
            foreground, foreground_access, residual = self._read(
                self.foreground_controller, foreground, observation, training
            )
            template = memories.first + gains.foreground * residual
        if background:
            observation = attend(features, jnp.full(logits.shape, 1 / logits.size))
            background, background_access, readout = self._read(
                self.background_controller, background, observation, training
            )
            background_template = gains.background * readout
        inside_probability = None
        if memories.references is not None:
            residual, inside_probability = self.label_transfer(features, memories.references)
            features = features + (gains.cross_attention * residual).astype(features.dtype)
        advanced_memories = Memories(memories.first, template, foreground, background, memories.references)
        final_template = template - background_template  # Eq. 7
        return MemoryReadout(
            advanced_memories,
            final_template,
            logits,
            foreground_access,
            background_access,
            features,
            inside_probability,
        )

    def _read(
        self, controller: Controller, branch: MemoryBranch, observation: Array, training: bool
    ) -> tuple[MemoryBranch, memory.Access, Array]:
        carry, signals = controller(branch.carry, observation, training)
        weights = memory.read_weights(branch.bank, signals.key, signals.strength)
        readout = signals.channel_gate * memory.read(branch.bank, weights, self.architecture.normalised_read)
        return MemoryBranch(carry, branch.bank), memory.Access(weights, signals.gates, signals.decay), readout

    def write_memory(self, readout: MemoryReadout, appearance: Appearance, rate: Array | float = 1.0) -> Memories:
        """Write this frame to both memories (Eq. 6)."""

        def write_branch(
            write: memory.WriteFunction, branch: MemoryBranch | None, access: memory.Access | None, value: Array | None
        ) -> MemoryBranch | None:
            if branch is None or access is None or value is None:
                return None
            return MemoryBranch(branch.carry, write(branch.bank, access, value, rate))

        memories = readout.memories
        references = memories.references
        if references is not None and appearance.reference is not None:
            references += jnp.array([0, 1])[:, None, None] * rate * (appearance.reference - references)
        return memories._replace(
            references=references,
            foreground=write_branch(self.foreground_writer, memories.foreground, readout.foreground, appearance.target),
            background=write_branch(
                self.background_writer, memories.background, readout.background, appearance.background
            ),
        )

    def predict_boxes(self, features: Array, template: Array, first: Array, training: bool = False) -> Proposals:
        """The head, on a batch of search maps and templates."""
        return self.head(features, template, first, training)

    def __call__(self, crop: Array) -> Proposals:
        """Use every layer once, for Flax's `init`."""
        features = self.embed(crop)
        if len(features) <= self.architecture.template_cells:
            raise InputError(f"template_cells must be under the search map's {len(features)} cells")
        nominal = jnp.array([-0.5, -0.5, 1, 1]) * self.architecture.nominal_side
        appearance = self.extract_from_map(features, nominal)
        readout = self.recall(self.init_memory(appearance), features)
        self.write_memory(readout, appearance)
        return self.predict_boxes(readout.features[None], readout.template[None], readout.memories.first[None])


def init_variables(architecture: Architecture, key: Array) -> PyTree:
    """Return untrained weights."""
    return jax.jit(Dawn(architecture).init)(key, jnp.zeros((architecture.search_size, architecture.search_size, 3)))
