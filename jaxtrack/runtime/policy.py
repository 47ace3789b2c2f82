"""The execution policy: the only module that decides backend, executor, precision and convolution implementation."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Literal

import jax

from jaxtrack.errors import make_unknown_name_error

EXECUTORS = ("auto", "per-core", "vectorized")


@dataclass(frozen=True)
class ExecutionPolicy:
    """How trackers are compiled and run.

    Attributes:
        backend: The JAX platform, such as "cpu" or "gpu".
        executor: "per-core" runs each job as its own call, with loops and branches. "vectorized" runs all batch slots
            under one `vmap`, with no data-dependent control flow.
        precision: The dtype of convolution inputs, in models that allow bfloat16.
        convolution: "native" is XLA's convolution, with activations in `precision`. "im2col" uses matrix products,
            with float32 activations. "winograd" is "im2col", except for 3x3 kernels during tracking.
    """

    backend: str
    executor: Literal["per-core", "vectorized"]
    precision: Literal["float32", "bfloat16"]
    convolution: Literal["native", "im2col", "winograd"]

    @property
    def is_vectorized(self) -> bool:
        return self.executor == "vectorized"

    @property
    def is_accelerator(self) -> bool:
        return self.backend != "cpu"

    @property
    def compiler_options(self) -> dict[str, str]:
        """For the outermost `jax.jit` of a tracker or a training step."""
        # Searching for Triton tilings of DAWN's normalizations takes most of the time of a compilation, and
        # merged matrix products are copied apart again.
        return {"xla_disable_hlo_passes": "triton-softmax-rewriter,dot-merger"} if self.backend == "gpu" else {}


_active_policy = jax.make_user_context(None)


@cache
def _has_cpu_bfloat16() -> bool:
    # Private API: neither NumPy nor the standard library exposes the instruction sets of the CPU.
    from numpy._core._multiarray_umath import __cpu_features__

    return __cpu_features__.get("AVX512BF16", False)


def select_policy(executor: str = "auto", backend: str | None = None) -> ExecutionPolicy:
    """Return the fastest policy for `executor` on `backend`, which defaults to JAX's.

    Raises:
        InputError: `executor` is not in `EXECUTORS`.
    """
    if executor not in EXECUTORS:
        raise make_unknown_name_error("executor", executor, EXECUTORS)
    backend = backend or jax.default_backend()
    if backend != "cpu":
        return ExecutionPolicy(backend, "per-core" if executor == "per-core" else "vectorized", "bfloat16", "native")
    if _has_cpu_bfloat16():
        return ExecutionPolicy(backend, "vectorized" if executor == "vectorized" else "per-core", "bfloat16", "im2col")
    # Without bfloat16 instructions, XLA widens each operand first, which is slower than float32.
    return ExecutionPolicy(backend, "vectorized" if executor == "vectorized" else "per-core", "float32", "winograd")


def get_policy() -> ExecutionPolicy:
    """Return the policy of the enclosing `use_policy`, or else this machine's default."""
    return _active_policy.value or select_policy()


def use_policy(policy: ExecutionPolicy) -> AbstractContextManager[None]:
    """Make `policy` the result of `get_policy` in this thread. It is part of the cache key of `jax.jit`."""
    return _active_policy(policy)
