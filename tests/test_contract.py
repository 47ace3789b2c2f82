"""What every registered tracker must do."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import make_translating_sequence
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jaxtrack import InputError, Options, Stream, load_tracker, run_key, tracker_names
from jaxtrack.boxes import iou
from jaxtrack.engine import Job, run_jobs
from jaxtrack.frame import as_frame
from jaxtrack.runtime.policy import get_policy, use_policy
from jaxtrack.tracker import cast_settings

pytestmark = pytest.mark.parametrize("name", tracker_names())
load_cached_tracker = cache(load_tracker)
SIZE = 320, 240
SEQUENCES = [
    make_translating_sequence("a", 6, SIZE, (100, 80, 48, 40), (3, 2)),
    make_translating_sequence("b", 6, SIZE, (200, 120, 30, 60), (-2, 1), seed=1),
]


def run_stream(stream, sequence):
    stream.init(sequence.frames.read(0), sequence.boxes[0], run_key(0, sequence.name))
    return np.array([stream.update(image).box for image in sequence.frames.images[1:]])


def test_jit_vmap_scan_matches_stream(name):
    tracker = load_cached_tracker(name)
    functions = tracker.build(tracker.settings, np.array([48, 60]))

    def run(weights, settings, frames, box, key):
        first = jax.tree.map(lambda x: x[0], frames)
        rest = jax.tree.map(lambda x: x[1:], frames)
        state = functions.init(weights, settings, first, box, key)
        return jax.lax.scan(lambda state, frame: functions.step(weights, settings, state, frame), state, rest)[1]

    def stack(items):
        return jax.tree.map(lambda *parts: jnp.stack(parts), *items)

    slots = [
        (
            cast_settings(tracker.settings),
            stack(map(as_frame, sequence.frames.images)),
            np.float32(sequence.boxes[0]),
            run_key(0, sequence.name),
        )
        for sequence in SEQUENCES
    ]
    with use_policy(replace(get_policy(), convolution="native", precision="float32")):  # it compiles fastest
        estimates = jax.jit(jax.vmap(run, (None, 0, 0, 0, 0)))(tracker.weights, *stack(slots))
    for boxes, sequence in zip(np.asarray(estimates.box), SEQUENCES):
        expected = run_stream(Stream(tracker), sequence)
        np.testing.assert_allclose(
            boxes[0], expected[0], atol=0 if name.startswith("wisard") else 0.1
        )  # one step from the same state
        assert iou(boxes, expected).min() > 0.95 and iou(boxes, sequence.boxes[1:]).min() > 0.7


def test_engine_matches_reused_stream(name):
    stream = Stream(load_cached_tracker(name))
    for job, track in run_jobs(
        [Job(load_cached_tracker(name), sequence, sequence.boxes[0]) for sequence in SEQUENCES], Options(batch=1)
    ):
        np.testing.assert_allclose(
            track.boxes[1:], run_stream(stream, job.sequence), atol=0 if name.startswith("wisard") else 0.2
        )


sides = st.floats(0.125, 60, width=32)


@settings(max_examples=12)
@given(
    box=st.tuples(st.floats(0, 319), st.floats(0, 239), sides, sides),
    content=st.sampled_from(["black", "white", "noise"]),
)
@example(box=(5, 5, 1, 1), content="noise")
@example(box=(5, 5, 500, 10), content="black")
@example(box=(-122.5, 197.5, 123, 112), content="noise")
@example(box=(64.68, 41.68, 32.64, 32.64), content="white")
def test_any_valid_box_gives_finite_estimates(name, box, content):
    noise = np.random.default_rng(0).integers(0, 256, (3, 240, 320), np.uint8)
    images = {"black": noise * 0, "white": noise | 255, "noise": noise}[content]
    stream = Stream(load_cached_tracker(name))
    stream.init(images[0], box)
    for image in (images[1][..., None], np.dstack([images[2]] * 4)):
        estimate = stream.update(image)
        assert np.isfinite(estimate.box).all() and (estimate.box[2:] > 0).all() and 0 <= estimate.confidence <= 1


@pytest.mark.parametrize(
    "box",
    [(5, 5, 0, 10), (5, 5, 10, -1), (np.nan, 5, 10, 10), (320, 5, 10, 10), (-10, 5, 10, 10), (0, 0, 1e6, 5), (1, 2, 3)],
)
def test_invalid_first_box_is_rejected(name, box):
    with pytest.raises(InputError, match="first box"):
        Stream(load_cached_tracker(name)).init(np.zeros((240, 320), np.uint8), box)
