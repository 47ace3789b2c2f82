import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DAWN_NAMES, make_translating_sequence

from dawn_jax.architecture import Architecture
from dawn_jax.ops.resampling import get_cell_centers, upsample_responses
from dawn_jax.settings import Settings
from dawn_jax.tracking import localization, redetection, visibility
from dawn_jax.tracking.thumbnail import compute_bhattacharyya, compute_color_histogram
from jaxtrack import Stream, load_tracker
from jaxtrack.boxes import centre, iou
from jaxtrack.datasets.synthetic import generate_sequence


def get_state(stream):
    return stream._groups[0]._state


def test_response_peak_determines_offset_and_scale():
    logits = jnp.zeros((3, 17, 17)).at[2, 6, 11].set(5.0).at[0, 8, 8].set(4.0)
    actual = localization.decode_response_maps(Settings(window=0.0), logits, jnp.array([40.0, 60.0]), 8)
    np.testing.assert_allclose(centre(actual.box), 1.05 * np.array([24, -16]), atol=0.3)
    np.testing.assert_allclose(actual.box[2:], np.array([40, 60]) * (0.4 + 0.6 * 1.05), rtol=1e-5)


@pytest.mark.parametrize(("scale_bias", "expected_side"), [(0, 40 / 1.05), (0.007, 40), (0.03, 42)])
def test_scale_bias_opposes_shrinking(scale_bias, expected_side):
    logits = jnp.zeros((3, 17, 17)).at[:, 8, 8].set(jnp.array([1, 1.005, 0.99]))
    settings = Settings(scale_bias=scale_bias, scale_penalty=1.0, size_rate=1.0)
    actual = localization.decode_response_maps(settings, logits, jnp.array([40.0, 40.0]), 8)
    np.testing.assert_allclose(actual.box[2:], expected_side, rtol=1e-5)


def test_upsampled_response_peaks_between_cells():
    peak = np.array([11.0, -3.0])
    logits = -((get_cell_centers(9, 8) - peak) ** 2).sum(-1)
    responses, stride = upsample_responses(logits[None, ..., None], 8, 4)
    assert responses.shape == (1, 37, 37, 1)
    np.testing.assert_allclose(get_cell_centers(37, stride).reshape(-1, 2)[responses.argmax()], peak, atol=1)


def test_flat_response_keeps_the_box():
    actual = localization.decode_response_maps(Settings(), jnp.full((3, 17, 17), -3.0), jnp.array([40.0, 60.0]), 8)
    np.testing.assert_allclose(actual.box, [-20, -30, 40, 60], atol=1e-3)


def test_window_prefers_the_nearer_of_two_proposals():
    logits = jnp.full((9, 9, 1), -9.0).at[0, 0].set(3.0).at[4, 5].set(2.0)
    boxes = jnp.broadcast_to(jnp.array([0.0, 0, 50, 50]), (9, 9, 1, 4)).at[4, 5].set(jnp.array([-17.0, -25, 50, 50]))
    actual = localization.decode_proposals(Architecture(), Settings(), logits, boxes, jnp.array([50.0, 50.0]))
    np.testing.assert_allclose(actual.box, [-17, -25, 50, 50])


@pytest.mark.parametrize("part", ["foreground_gain", "background_gain", "attention_gain"])
def test_each_gain_changes_dawn_rpn_confidence(part):
    sequence = generate_sequence(1, frame_count=40)

    def confidence(**settings):
        stream = Stream(load_tracker("dawn-rpn", **settings))
        stream.init(sequence.frames.read(0), sequence.boxes[0])
        return np.array([stream.update(sequence.frames.read(index)).confidence for index in range(1, 40)])

    assert np.abs(confidence() - confidence(**{part: 0})).max() > 1e-3


@pytest.mark.parametrize("name", DAWN_NAMES)
def test_box_and_memories_are_frozen_while_target_is_absent(name):
    sequence = make_translating_sequence(size=(320, 240), box=(120, 90, 50, 44), step=(3, 1))
    stream = Stream(load_tracker(name))
    stream.init(sequence.frames.read(0), sequence.boxes[0])
    seen = stream.update(sequence.frames.read(1))
    before = jax.device_get(jax.tree.map(jnp.copy, get_state(stream).memories))
    for _ in range(3):
        gone = stream.update(np.full((240, 320, 3), 120, np.uint8))
        assert gone.lost and not seen.lost and gone.confidence < seen.confidence / 2
        assert (gone.box == seen.box).all()
    jax.tree.map(np.testing.assert_array_equal, jax.device_get(get_state(stream).memories), before)
    back = stream.update(sequence.frames.read(8))
    assert not back.lost and iou(back.box, sequence.boxes[8]) > 0.6


def test_redetection_covers_the_whole_frame_of_a_static_scene():
    sequence = generate_sequence(3, frame_count=2)
    image = sequence.frames.read(0)
    box = sequence.boxes[0]
    here, there = (np.pad(image, [(0, 0), sides, (0, 0)], constant_values=120) for sides in [(0, 480), (480, 0)])

    def get_last_estimate(later, **settings):
        stream = Stream(load_tracker("dawn-rpn", freeze_below=0, **settings))
        stream.init(here, box)
        stream.update(here)
        return [stream.update(later) for _ in range(90)][-1]

    actual = get_last_estimate(there)
    assert iou(actual.box, box + [480, 0, 0, 0]) > 0.7 and not actual.lost
    assert get_last_estimate(there, roam=0).lost and get_last_estimate(there, roam_growth=0).lost
    assert get_last_estimate(255 - there).lost


def test_redetection_without_growth_surrounds_the_last_seen_box():
    box = jnp.array([480.0, 480, 40, 40])
    settings = Settings(roam=0.5)

    def select_region(lost_frame_count, attempt_index=0):
        lost = visibility.init_state(box, jnp.ones(1))._replace(
            lost_frame_count=lost_frame_count, attempt_count=attempt_index
        )
        return redetection.select_search_region(settings, lost, box, 200.0, jnp.array([1000, 1000]))

    assert [bool(select_region(lost_frame_count)[1]) for lost_frame_count in range(6)] == [False, False, True] * 2
    steps = np.array([select_region(2, attempt_index)[0] - box for attempt_index in range(8)])
    np.testing.assert_allclose(np.abs(steps).max(1), 100, atol=0.01)
    assert len({tuple(np.sign(step[:2] + 0.1)) for step in steps}) == 4


def test_color_check_applies_only_to_redetected_candidates():
    thumbnail = np.random.default_rng(0).uniform(0, 1, (24, 24, 3)) * [255, 120, 40]
    own = compute_color_histogram(thumbnail)
    other = compute_color_histogram(thumbnail[..., ::-1])
    lost = visibility.init_state(jnp.ones(4), own)
    settings = Settings(roam_likeness=0.8)
    candidates = (own, True), (other, True), (other, False)
    assert [bool(redetection.should_reject_candidate(settings, lost, 0.9, *candidate)) for candidate in candidates] == [
        False,
        True,
        False,
    ]


def test_momentum_centers_the_search_region_on_the_predicted_position():
    sequence = make_translating_sequence(size=(320, 240), box=(40, 90, 50, 44), step=(10, 0))

    def measure_lag(momentum):
        stream = Stream(load_tracker("dawn-lite", momentum=momentum), diagnostics=True)
        stream.init(sequence.frames.read(0), sequence.boxes[0])
        last = [stream.update(sequence.frames.read(index)) for index in range(1, 9)][-1]
        return (centre(sequence.boxes[8]) - centre(last.diagnostics["region"]))[0]

    assert measure_lag(0) == pytest.approx(10, abs=3) and measure_lag(1) == pytest.approx(0, abs=3)


def test_clip_to_frame_reports_the_visible_part_of_the_same_track():
    sequence = make_translating_sequence(size=(320, 240), box=(120, 90, 50, 44), step=(6, 0))
    width = 200

    def track_boxes(clip_to_frame):
        stream = Stream(load_tracker("dawn-lite", clip_to_frame=clip_to_frame))
        stream.init(sequence.frames.read(0)[:, :width], sequence.boxes[0])
        return np.array([stream.update(sequence.frames.read(index)[:, :width]).box for index in range(1, 9)])

    expected = track_boxes(False)
    assert expected[0, 0] + expected[0, 2] < width < expected[-1, 0] + expected[-1, 2] - 2
    expected[:, 2] = np.minimum(expected[:, 2], width - expected[:, 0])
    np.testing.assert_allclose(track_boxes(True), expected, atol=1e-3)


def test_color_histogram_is_rotation_invariant():
    thumbnail = np.random.default_rng(0).uniform(0, 1, (24, 24, 3)) * [255, 120, 40]
    own, rotated, swapped = (
        compute_color_histogram(item) for item in (thumbnail, np.rot90(thumbnail), thumbnail[..., ::-1])
    )
    assert (
        compute_bhattacharyya(own, rotated) == pytest.approx(1, abs=1e-4) and compute_bhattacharyya(own, swapped) < 0.6
    )


@pytest.mark.parametrize("name", DAWN_NAMES)
def test_static_scene_causes_no_drift_and_noise_keeps_size_bounded(name):
    sequence = generate_sequence(3, frame_count=2)
    stream = Stream(load_tracker(name))
    rng = np.random.default_rng(0)
    image = sequence.frames.read(0)
    box = sequence.boxes[0]
    stream.init(image, box)
    boxes = np.array([stream.update(image).box for _ in range(20)])
    assert np.abs(boxes - box).max() < 0.5
    # With sensor noise and no `still_below`, every frame updates the box and the memories.
    noisy_stream = Stream(load_tracker(name, still_below=0))
    noisy_stream.init(image, box)
    frame_count = 250 if name == "dawn" else 500  # its three scales are slow
    frames = (np.uint8(np.clip(image + rng.normal(0, 4, image.shape), 0, 255)) for _ in range(frame_count))
    boxes = np.array([noisy_stream.update(frame).box for frame in frames])
    assert iou(boxes, box).min() > 0.5
    assert (
        get_state(noisy_stream).memories.foreground.bank.usage.sum() > 90
    )  # each update adds at least 1, and decays by 1%
    noisy = np.array([stream.update(rng.integers(0, 256, image.shape, np.uint8)).box for _ in range(40)])
    assert (noisy[:, 2:] >= 0.099 * box[2:]).all() and (noisy[:, 2:] <= [320, 240]).all()
