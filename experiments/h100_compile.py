"""Compiles each tracker's scan, and a training step, for an NVIDIA H100 on a machine that has no GPU.

Prints what one step does: kernels, bytes that they write, peak memory, and loops. These are counts, not timings. Exits
with 1 if a tracker's step has a loop or branch that waits for the host. Needs `pip install "jax[cuda13-local]"`, and
`ptxas` on the PATH or from `pip install nvidia-cuda-nvcc`.
"""

import argparse
import os
import resource
import sys
from dataclasses import replace
from pathlib import Path

os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1", "JAX_ENABLE_COMPILATION_CACHE": "0"}
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_autotune_level=0"

import jax
import numpy as np
from hlo_analysis import analyze_hlo
from jax.experimental.topologies import get_topology_desc

from dawn_jax.architecture import Architecture
from dawn_jax.model import init_variables
from dawn_jax.serialization import Model
from dawn_jax.settings import Settings
from dawn_jax.tracker import as_tracker
from jaxtrack import Sequence, load_tracker
from jaxtrack.engine import Job
from jaxtrack.engine.compilation import compile_scan, make_program_key
from jaxtrack.engine.executors import make_batch_slot, make_step_inputs
from jaxtrack.engine.session import make_scan
from jaxtrack.frame import PAGE_PIXELS
from jaxtrack.media.images import InMemoryFrames
from jaxtrack.report.tables import Table, as_markdown
from jaxtrack.runtime.policy import select_policy, use_policy

SLOT_COUNTS = {"wisard": 512, "wisard-auto": 256, "dawn-lite": 512, "dawn-rpn": 256, "dawn": 128, "small-dawn": 16}
STEP_COUNT = 32
BOX = np.array([10.0, 10, 75, 93])
POLICY = select_policy("vectorized", backend="gpu")
# NVIDIA's published figures for the H100 SXM, as the fields of XLA's GpuDeviceInfoProto.
H100 = {
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "clock_rate_ghz": 1.98,
    "core_count": 132,
    "cuda_compute_capability": "{major: 9}",
    "device_memory_size": 80 * 10**9,
    "fpus_per_core": 128,
    "l2_cache_size": 50 * 2**20,
    "memory_bandwidth": 3350 * 10**9,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "threads_per_warp": 32,
}


def get_h100():
    device_info = " ".join(f"{name}: {value}" for name, value in H100.items())
    versions = "runtime_version {major: 13} dnn_version_info {major: 9 minor: 14}"
    config = f'platform_name: "CUDA" device_description_str: "NVIDIA H100" {versions} gpu_device_info {{{device_info}}}'
    return get_topology_desc(platform="cuda", target_config=config, topology="1x1x1").devices[0]


def load_small_dawn():
    """An untrained model with every stage of the shipped ones' step, on the smallest sizes."""
    architecture = Architecture(trunk="resnet18", channels=16, head="parts", head_channels=8, bfloat16=True)
    architecture = replace(architecture, search_size=65, target_size=33, template_cells=4, controller_size=8)
    architecture = replace(architecture, writes="features")
    shapes = jax.eval_shape(lambda: init_variables(architecture, jax.random.key(0)))
    variables = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
    return as_tracker("small-dawn", Model(architecture, Settings(), variables))


def compile_tracker(name, device):
    tracker = load_small_dawn() if name == "small-dawn" else load_tracker(name)
    job = Job(tracker, Sequence("blank", BOX[None], InMemoryFrames([np.zeros((240, 320, 3), np.uint8)])), BOX)
    slot_count = SLOT_COUNTS[name]
    slots = jax.tree.map(lambda x: np.repeat(x[None], slot_count, 0), make_batch_slot(job))
    inputs = jax.tree.map(np.transpose, make_step_inputs({}, slot_count, STEP_COUNT, has_resets=False))
    inputs = inputs._replace(box=np.zeros((STEP_COUNT, slot_count, 4), np.float32))
    pixels = jax.ShapeDtypeStruct((2**28, PAGE_PIXELS, 3), np.uint8)
    scan = make_scan(job, BOX[2:], diagnostics=False, policy=POLICY)
    return compile_scan(make_program_key(scan, (device,), tracker.weights, pixels, slots, inputs)).run, slot_count


def compile_train_step(recipe_path, device):
    from dawn_jax.ops.layers import BATCH_AXIS
    from dawn_jax.training import read_recipe
    from dawn_jax.training.data.clips import get_batch_shapes
    from dawn_jax.training.train_step import init_train_state, make_train_step

    recipe = read_recipe(recipe_path)
    state = jax.eval_shape(lambda: init_train_state(recipe, init_variables(recipe.architecture, jax.random.key(0))))
    keys = jax.ShapeDtypeStruct((recipe.batch, 2), np.uint32)
    mesh = jax.sharding.Mesh(np.array([device]), (BATCH_AXIS,))
    sharding = jax.NamedSharding(mesh, jax.P())
    arguments = jax.tree.map(lambda shape: shape.update(sharding=sharding), (state, get_batch_shapes(recipe), keys))
    return make_train_step(recipe, mesh).lower(*arguments, 1e-3, 1.0).compile(), recipe.batch


def get_cpu_seconds():
    """Of this process and of its children, which include ptxas."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default_recipe = Path(__file__).parent / "train" / "dawn-lite.toml"
    choices = [*SLOT_COUNTS, "train"]
    parser.add_argument("programs", nargs="*", choices=choices, help="default: all but small-dawn")
    parser.add_argument("--recipe", type=Path, default=default_recipe, help="of the training step")
    parser.add_argument("--hlo", type=Path, help="write each optimized program into this directory")
    arguments = parser.parse_args()
    device = get_h100()
    rows = []
    host_dependent = []
    for name in arguments.programs or [name for name in choices if name != "small-dawn"]:
        start_seconds = get_cpu_seconds()
        with use_policy(POLICY):
            is_training = name == "train"
            compiled, slot_count = (
                compile_train_step(arguments.recipe, device) if is_training else compile_tracker(name, device)
            )
        seconds = get_cpu_seconds() - start_seconds
        if arguments.hlo:
            (arguments.hlo / f"{name}.hlo").write_text(compiled.as_text())
        step = analyze_hlo(compiled.as_text(), scan_length=None if is_training else STEP_COUNT)
        memory = compiled.memory_analysis()
        peak_bytes = memory.temp_size_in_bytes + memory.output_size_in_bytes
        counts = [slot_count, step.kernels, f"{step.bytes_written / slot_count / 1e6:.2f}", f"{peak_bytes / 1e6:.0f}"]
        rows.append([name, *map(str, counts), str(step.fixed_loops), str(step.host_dependent), f"{seconds:.0f}"])
        print(*rows[-1], file=sys.stderr, flush=True)
        if step.host_dependent and not is_training:
            host_dependent.append(name)
    header = ["Program", "Slots", "Kernels", "MB written per slot", "Peak MB, without inputs", "Fixed loops"]
    print(as_markdown(Table([*header, "Host-dependent loops and branches", "Compile, CPU seconds"], rows)))
    if host_dependent:
        sys.exit(f"the step of {', '.join(host_dependent)} waits for the host")


if __name__ == "__main__":
    main()
