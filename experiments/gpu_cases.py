"""The cases of gpu.py. Each `prepare_*` compiles one, and returns a function that runs it and returns its results."""

import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import jax
import numpy as np
from environments import get_environment_python
from paper_step import load_paper_dawn

from dawn_jax.serialization import load_model
from jaxtrack import Dataset, Options, Sequence, Stream, evaluate, load_dataset, load_tracker
from jaxtrack.boxes import iou
from jaxtrack.datasets.synthetic import generate_sequence
from jaxtrack.engine import Engine, Job
from jaxtrack.runtime.process import set_up_process

SLOT_COUNTS = {"wisard": 1024, "wisard-auto": 256, "dawn-lite": 1024, "dawn-rpn": 512, "dawn": 256, "paper": 64}
VIDEO_COUNT = 4
FRAME_COUNT = 128
CHECKED_FRAME_COUNT = 50
TRIAL_COUNT = 64
TRAINING_STEPS = 60
WISARD_SPACE = {"threshold": {"low": 0.2, "high": 0.8}, "retrain": {"low": 0.0, "high": 0.1}}  # one program


def load_named_tracker(name):
    return load_paper_dawn() if name == "paper" else load_tracker(name)


def truncate_dataset(dataset, frame_count):
    sequences = [Sequence(item.name, item.boxes[:frame_count], item.frames) for item in dataset.sequences]
    return replace(dataset, sequences=tuple(sequences))


def prepare_timing(name, case, run, **details):
    """`run()` returns a number of frames. Its first call compiles."""
    run()

    def measure():
        start_time = time.perf_counter()
        fps = run() / (time.perf_counter() - start_time)
        device = f"{jax.devices()[0].device_kind}, JAX {jax.__version__}"
        return [{"tracker": name, "case": case, "fps": fps, "device": device, **details}]

    return measure


def prepare_resident(name, arguments):
    """The engine, with every slot active and every frame already in the device's cache."""
    slot_count, frame_count = (2, 4) if arguments.small else (SLOT_COUNTS[name], FRAME_COUNT)
    sequences = [generate_sequence(index, frame_count=frame_count) for index in range(VIDEO_COUNT)]
    tracker = load_named_tracker(name)
    slot_sequences = [sequences[slot % VIDEO_COUNT] for slot in range(slot_count)]
    jobs = [Job(tracker, sequence, sequence.boxes[0], seed=seed) for seed, sequence in enumerate(slot_sequences)]
    engine = Engine(jobs, Options(slot_count, min(32, frame_count), "vectorized"), copies=2)
    return prepare_timing(
        name, "resident", lambda: sum(len(track.boxes) - 1 for _, track in engine.run(jobs)), slots=slot_count
    )


def prepare_streamed(name, arguments):
    stream = Stream(load_named_tracker(name))
    sequence = generate_sequence(1, frame_count=4 if arguments.small else FRAME_COUNT)
    stream.init(sequence.images.read(0), sequence.boxes[0])
    return prepare_timing(name, "streamed", lambda: len([stream.update(image) for image in sequence.frames.images[1:]]))


def summarize_first_frames(name, case, scores):
    boxes = np.concatenate([scores.results[item.name][0].boxes[:CHECKED_FRAME_COUNT] for item in scores.scored])
    ground_truth = np.concatenate([item.boxes[:CHECKED_FRAME_COUNT] for item in scores.scored])
    return {"tracker": name, "case": case, "mean_iou": np.nanmean(iou(boxes, ground_truth)), "boxes": boxes.tolist()}


def prepare_eval(name, arguments):
    """One pass over the dataset, decoding included."""
    tracker = load_named_tracker(name)
    dataset = load_dataset(arguments.data)
    all_scores = []

    def run():
        all_scores.append(evaluate(tracker, dataset, protocol="ope"))
        return sum(map(len, dataset.sequences))

    measure = prepare_timing(name, "eval", run)
    check = summarize_first_frames(name, "check", all_scores[0]) | {"metrics": all_scores[0].metrics}
    return lambda: [check, *measure()]


def prepare_search(name, arguments):
    """A whole search on the start of each sequence. It counts the frames of every active slot."""
    from jaxtrack.studies.search import SearchConfig, search

    tracker = load_named_tracker(name)
    dataset = truncate_dataset(load_dataset(arguments.data), FRAME_COUNT)
    config = SearchConfig(2 if arguments.small else TRIAL_COUNT, space=WISARD_SPACE if name == "wisard" else None)

    def run():
        options = Options()
        with tempfile.TemporaryDirectory() as directory:
            search(tracker, dataset, directory, config, options)
        return options.statistics.active_slot_steps

    return prepare_timing(name, "search", run)


def prepare_training(name, arguments):
    """Steps of the shipped recipe on generated video, rendering included."""
    from dawn_jax.model import init_variables
    from dawn_jax.training import read_recipe
    from dawn_jax.training.data.sampler import ClipSampler
    from dawn_jax.training.stepping import make_mesh, run_steps
    from dawn_jax.training.train_step import init_train_state

    recipe = read_recipe(Path(__file__).parent / "train" / f"{name}.toml", ["batch=1"] if arguments.small else [])
    step_count = 2 if arguments.small else TRAINING_STEPS
    dataset = Dataset("generated", "own", tuple(generate_sequence(index, frame_count=20) for index in range(4)))
    state = init_train_state(recipe, init_variables(recipe.architecture, jax.random.key(0)))
    steps = run_steps(recipe, ClipSampler([dataset], recipe.clips), make_mesh(recipe.batch), state, 0)

    def run():
        jax.block_until_ready([metrics for _, _, metrics in islice(steps, step_count)])
        return step_count * recipe.batch * (recipe.clips.frames + 1)

    return prepare_timing(name, "train", run, batch=recipe.batch)


def prepare_pytorch(arguments):
    """Eager PyTorch on one sequence, running only the trunk passes of one frame."""
    python = sys.executable if importlib.util.find_spec("timm") else get_environment_python("timm", "timm")
    trunks = {}
    for name in ("dawn-lite", "dawn-rpn", "dawn"):
        architecture = load_model(name).architecture
        scale_count = 3 if architecture.head == "correlation" else 1
        trunks[name] = architecture.trunk, [(scale_count, architecture.search_size)]
    command = [python, Path(__file__).with_name("torch_worker.py"), json.dumps(trunks)]

    def measure():
        milliseconds = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        return [
            {"tracker": name, "case": "pytorch", "fps": 1000 / min(by_dtype.values()), "milliseconds": by_dtype}
            for name, by_dtype in milliseconds.items()
        ]

    return measure


def prepare_cpu_reference(arguments):
    dataset = truncate_dataset(load_dataset(arguments.data), CHECKED_FRAME_COUNT)
    names = [name for name in arguments.tasks if name in SLOT_COUNTS and name != "paper"]
    results = [
        summarize_first_frames(name, "cpu", evaluate(load_named_tracker(name), dataset, protocol="ope"))
        for name in names
    ]
    return lambda: results


def prepare_cases(task, arguments):
    set_up_process()
    if task == "cpu":
        return [prepare_cpu_reference(arguments)]
    if task == "pytorch":
        return [prepare_pytorch(arguments)]
    if task.startswith("train:"):
        return [prepare_training(task.removeprefix("train:"), arguments)]
    preparers = [prepare_resident, prepare_streamed] + ([] if task == "paper" else [prepare_eval, prepare_search])
    with ThreadPoolExecutor(len(preparers)) as threads:
        futures = [threads.submit(partial(prepare, task, arguments)) for prepare in preparers]
        return [future.result() for future in futures]
