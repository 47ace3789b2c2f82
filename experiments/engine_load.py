"""Measures the vectorized engine alone, with a tracker that computes nothing.

It counts the programs, active slots and uploads of a large search, and times `eval` on 720p JPEG frames beside decoding
alone.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp

from jaxtrack import Estimate, Functions, Options, Tracker, evaluate, load_dataset, setting
from jaxtrack.runtime.process import get_core_count, set_up_process
from jaxtrack.studies.search import SearchConfig, search

SIZE = 1280, 720


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EmptySettings:
    growth: float = setting(0.0, "enlarges the box, so that trials differ and get pruned", 0, 1, search=(0, 1))


def init(weights, settings, frame, box, key):
    return box


def step(weights, settings, box, frame):
    return box, Estimate(box.at[2:].multiply(1 + settings.growth), jnp.ones(()), jnp.array(False))


def load_empty_tracker(weights=None):
    return Tracker("empty", lambda *_: Functions(init, step), EmptySettings(), stochastic=False)


def count_search(dataset, directory):
    options = Options(batch=256, executor="vectorized")
    search(load_empty_tracker(), dataset, directory, SearchConfig(trials=256), options)
    videos = dataset.videos.values()
    pixel_count = sum(len(video) * video.size[0] * video.size[1] for video in videos)
    print("search:", options.summarize_statistics())
    print(f"the dataset has {sum(map(len, videos))} frames, of {3 * pixel_count} bytes")


def write_720p(dataset, directory, max_frames=400):
    for sequence in dataset.sequences:
        frame_count = min(len(sequence), max_frames)
        (directory / sequence.name).mkdir(parents=True)
        (directory / sequence.name / "groundtruth.txt").write_text("100,100,80,80\n" * frame_count)
        for index in range(frame_count):
            image = cv2.resize(sequence.images.read(index)[..., ::-1], SIZE, interpolation=cv2.INTER_CUBIC)
            cv2.imwrite(directory / sequence.name / f"{index:04d}.jpg", image)


def time_eval(dataset):
    frames = [(video, index) for video in dataset.videos.values() for index in range(len(video))]

    def decode():
        with ThreadPoolExecutor(get_core_count()) as threads:
            list(threads.map(lambda frame: frame[0].read(frame[1]).shape, frames))

    def run_eval():
        evaluate(load_empty_tracker(), dataset, options=Options(executor="vectorized"))

    rates = {decode: [], run_eval: []}
    for _ in range(3):
        for function, own_rates in rates.items():
            start_time = time.perf_counter()
            function()
            own_rates.append(len(frames) / (time.perf_counter() - start_time))
    decode_rate, eval_rate = map(max, rates.values())
    print(f"720p: decoding alone {decode_rate:.0f} fps, eval {eval_rate:.0f} fps, {eval_rate / decode_rate:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a dataset such as OTB, which is also scaled to 720p")
    dataset = load_dataset(parser.parse_args().data)
    set_up_process()
    with tempfile.TemporaryDirectory() as directory:
        count_search(dataset, Path(directory, "search"))
        write_720p(dataset, Path(directory, "720p"))
        time_eval(load_dataset(Path(directory, "720p")))


if __name__ == "__main__":
    main()
