"""The WiSARD weightless neural network, and the hierarchic-memory tracker built on it."""

from wisard_jax.discriminator import Discriminator, binarise, new_discriminator, respond, train
from wisard_jax.settings import Settings
from wisard_jax.tracker import WISARD

__all__ = ["WISARD", "Discriminator", "Settings", "binarise", "new_discriminator", "respond", "train"]
