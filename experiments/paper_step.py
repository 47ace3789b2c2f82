"""The paper's exact DAWN step beside eager PyTorch running only its trunk passes."""

import json
import subprocess
from pathlib import Path

import jax
from environments import get_environment_python

from dawn_jax.architecture import Architecture
from dawn_jax.model import init_variables
from dawn_jax.serialization import Model
from dawn_jax.settings import Settings
from dawn_jax.tracker import as_tracker
from jaxtrack import Tracker
from jaxtrack.datasets.synthetic import generate_sequence
from jaxtrack.runs.speed import measure_speed
from jaxtrack.runtime.policy import get_policy
from jaxtrack.runtime.process import get_core_count, set_up_process


def load_paper_dawn(bfloat16: bool = True) -> Tracker:
    """Return it with random weights, which do not affect its speed."""
    architecture = Architecture(bfloat16=bfloat16)
    return as_tracker(
        "dawn", Model(architecture, Settings(), jax.device_get(init_variables(architecture, jax.random.key(0))))
    )


if __name__ == "__main__":
    set_up_process()
    worker = [get_environment_python("torch", "torch", "numpy"), Path(__file__).with_name("torch_worker.py")]
    pytorch_times = json.loads(subprocess.run(worker, stdout=subprocess.PIPE, check=True).stdout)["paper"]
    times = {f"PyTorch, {label}": milliseconds for label, milliseconds in pytorch_times.items()}
    sequences = [generate_sequence(number, frame_count=40) for number in range(get_core_count())]
    for kind in dict.fromkeys(["float32", get_policy().precision]):
        speed = measure_speed(load_paper_dawn(kind == "bfloat16"), sequences)
        times |= {
            f"ours, {kind}, batched": 1000 / speed.fps_batched,
            f"ours, {kind}, one stream": 1000 / speed.fps_single,
        }
    for name, milliseconds in times.items():
        print(f"{name}: {milliseconds:.1f} ms a frame")
