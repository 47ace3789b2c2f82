from dataclasses import replace

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import make_translating_sequence
from hypothesis import given
from hypothesis import strategies as st

import wisard_jax
from jaxtrack import InputError, Stream, load_tracker, run_key
from jaxtrack.datasets.synthetic import generate_sequence
from jaxtrack.frame import as_frame
from wisard_jax import binarise, new_discriminator, queue, respond, search, train

KEY = run_key()


def test_discriminator_responds_fully_to_trained_patterns():
    patterns = np.random.default_rng(0).random((3, 6000)) < 0.5
    one = train(new_discriminator(KEY, 6000, 4), patterns[0])
    assert (respond(one, patterns[0]), respond(one, ~patterns[0])) == (1, 0)
    assert respond(one, patterns[1]) == pytest.approx(2**-4, abs=0.02)
    assert respond(train(one, patterns[1:]), patterns).tolist() == [1, 1, 1]
    assert sorted(one.mapping.ravel().tolist()) == list(range(6000))


def test_discriminators_batch_under_vmap():
    patterns = np.random.default_rng(0).random((4, 5, 60)) < 0.5

    def score(key, own):
        return respond(train(new_discriminator(key, 60, 7), own[:2]), own)

    keys = jax.random.split(KEY, 4)
    np.testing.assert_array_equal(
        jax.jit(jax.vmap(score))(keys, patterns), [score(*item) for item in zip(keys, patterns)]
    )


def test_binarization_uses_the_mean_of_each_window():
    windows = np.uint8([[[1, 2], [3, 2]], [[10, 30], [50, 30]], [[0, 0], [0, 1]]])
    assert binarise(windows).astype(int).tolist() == [[0, 0, 1, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


def get_order(state, names):
    return [names[slot] for slot in np.argsort(state.ranks)[: state.length].tolist()]


def test_queue_of_figure_2():
    state = queue.init_queue(6)
    names = {0: 1}

    def add(state, name):
        state, slot = queue.insert_slot(state, 4)
        names[int(slot)] = name
        return state

    assert get_order(state := add(state, 2), names) == [2, 1]
    assert get_order(state := queue.promote(state, jnp.array(0)), names) == [1, 2]
    assert get_order(state := add(state, 3), names) == [3, 1, 2]
    assert get_order(state := queue.promote(state, jnp.array(0)), names) == [1, 3, 2]
    assert get_order(add(add(state, 4), 5), names) == [5, 4, 1, 3]  # full, so the one unused for longest goes


SHAPE = search.StaticShape(64, 64, 3, 2)


@jax.jit(static_argnums=4)
def count_packed_mismatches(key, size, trained_region, searched, bits):
    retina = search.make_retina(SHAPE, search.sample_inputs(SHAPE, key, size, bits, 1), size)
    first, second = (
        (search.make_strips(SHAPE, item[None]), search.compute_window_means(SHAPE, item, size))
        for item in (trained_region, searched)
    )
    stored = jnp.stack([search.compute_addresses(retina, *first, jnp.asarray(candidate)) for candidate in (24, 2)])
    return search.count_mismatches(SHAPE, retina, stored, *second)


def compute_table_responses(mapping, trained, windows):
    """The boolean tables, in NumPy."""
    tables = np.zeros((len(mapping), 2 ** mapping.shape[1]), bool)

    def get_addresses(window):
        pixels = window.ravel().astype(int)
        return np.arange(len(mapping)), (pixels * pixels.size > pixels.sum())[mapping] @ 2 ** np.arange(
            mapping.shape[1]
        )

    tables[get_addresses(trained)] = True
    return np.array([tables[get_addresses(window)].sum() for window in windows])


@pytest.mark.usefixtures("unoptimized_compilation")
@given(
    st.integers(0, 2**31),
    st.sampled_from([(3, 3), (5, 40), (64, 9), (41, 47), (64, 64)]),
    st.sampled_from([1, 5, 9]),
    st.sampled_from([2, 5, 256]),
)
def test_packed_search_equals_the_boolean_tables(seed, size, bits, levels):
    rng = np.random.default_rng(seed)
    (width, height) = size
    key = run_key(seed)
    trained_region = rng.integers(0, levels, SHAPE.region, np.uint8)
    searched = np.where(
        rng.random(trained_region.shape) < 0.1, rng.integers(0, levels, trained_region.shape, np.uint8), trained_region
    )
    windows = np.array([searched[y : y + height, x : x + width] for y in range(7) for x in range(7)])
    blank = new_discriminator(key, width * height, bits)
    mismatches = count_packed_mismatches(key, np.int32(size), trained_region, searched, bits)
    for row, (y, x) in enumerate([(3, 3), (0, 2)]):
        trained = trained_region[y : y + height, x : x + width]
        rams = len(blank.mapping)
        expected = compute_table_responses(np.asarray(blank.mapping), trained, windows)
        np.testing.assert_array_equal(rams - mismatches[row], expected)
        np.testing.assert_array_equal(
            np.round(respond(train(blank, binarise(trained)), binarise(windows)) * rams), expected
        )


def run_reference_tracker(images, box, mapping, settings):
    """Section 3 of the paper, with lists and loops."""
    x, y, w, h = box
    luminances = [((image.astype(int) @ [19595, 38470, 7471]) + 32768) >> 16 for image in images]
    memory = [luminances[0][y : y + h, x : x + w]]
    span = range(-settings.radius, settings.radius + 1)
    for luminance in luminances[1:]:
        moves = [
            (dx, dy)
            for dy in span
            for dx in span
            if 0 <= x + dx <= luminance.shape[1] - w and 0 <= y + dy <= len(luminance) - h
        ]
        windows = [luminance[y + dy : y + dy + h, x + dx : x + dx + w] for dx, dy in moves]
        negated, _, rank, index = min(
            (-count, moves[index][0] ** 2 + moves[index][1] ** 2, rank, index)
            for rank, known in enumerate(memory)
            for index, count in enumerate(compute_table_responses(mapping, known, windows))
        )
        x = x + moves[index][0]
        y = y + moves[index][1]
        memory.insert(0, memory.pop(rank))
        if -negated / len(mapping) < settings.threshold:
            memory = [windows[index], *memory][: settings.memory]
        yield x, y, -negated / len(mapping)


@pytest.mark.parametrize(
    ("box", "settings"),
    [((140, 100, 30, 22), {"radius": 4, "memory": 3}), ((1, 200, 17, 39), {"radius": 5, "threshold": 0.9})],
)
def test_tracker_matches_reference_implementation(box, settings):
    images = generate_sequence(2, frame_count=25).frames.images
    tracker = load_tracker("wisard", **settings)
    stream = Stream(tracker)
    stream.init(images[0], box, KEY)
    actual = [(*estimate.box[:2], estimate.confidence) for estimate in map(stream.update, images[1:])]
    mapping = np.asarray(new_discriminator(KEY, box[2] * box[3], 5).mapping)
    np.testing.assert_allclose(actual, list(run_reference_tracker(images, box, mapping, tracker.settings)), rtol=1e-6)


WIDER = {"binarisation": "local", "retina": 20, "retrain": 0.2, "mappings": 2, "inertia": 0.03, "scaling": True}


@pytest.mark.parametrize("changes", [{"background": True}, WIDER])
def test_output_is_independent_of_padding(changes):
    sequence = generate_sequence(1, frame_count=15)
    settings = wisard_jax.Settings(radius=5, memory=3, **changes)
    frames = jax.tree.map(lambda *parts: np.stack(parts), *map(as_frame, sequence.frames.images))

    def boxes(functions):
        def run(frames):
            state = functions.init(
                None, settings, jax.tree.map(lambda x: x[0], frames), jnp.float32(sequence.boxes[0]), KEY
            )
            return jax.lax.scan(lambda state, frame: functions.step(None, settings, state, frame), state, frames)[1][:2]

        return jax.jit(run)(frames)

    build = load_tracker("wisard").build
    padded = build(wisard_jax.Settings(radius=12, memory=12, stride=0.9), np.array([70, 130]))
    jax.tree.map(np.testing.assert_array_equal, boxes(build(settings, sequence.boxes[0, 2:])), boxes(padded))


def test_edge_planes_are_independent_of_padding():
    sequence = make_translating_sequence(frame_count=3, size=(160, 120), box=(20, 16, 64, 64), step=(6, 6))
    tracker = load_tracker("wisard", binarisation="edges", radius=6, bits=1)

    def confidence(largest):
        stream = Stream(replace(tracker, build=lambda settings, _: tracker.build(settings, np.array(largest))))
        stream.init(sequence.frames.read(0), sequence.boxes[0])
        return stream.update(sequence.frames.read(1)).confidence

    assert confidence([64, 64]) == confidence([100, 100])


def test_background_extraction_blanks_only_still_pixels_outside_the_box():
    from wisard_jax import background

    shape = search.StaticShape(8, 8, 8, 1)
    settings = wisard_jax.Settings(radius=8)
    size = jnp.array([8, 8])
    region = np.full(shape.region, 30, np.uint8)
    unseen, model = background.extract(shape, settings, background.init_model(shape), region, size)
    assert (unseen == 30).all()
    region[:, :6] = 90
    blanked, _ = background.extract(shape, settings, model, region, size)
    assert (blanked[:, :6] == 90).all() and (blanked[8:16, 8:16] == 30).all() and (blanked[2:22, 18:22] == 100).all()


def test_tracking_is_invariant_to_brightness():
    sequence = make_translating_sequence()
    stream = Stream(load_tracker("wisard"))
    luminances = [image[..., 0] // 3 for image in sequence.frames.images]
    stream.init(luminances[0], sequence.boxes[0])
    estimates = [stream.update(2 * luminance + 10 * index) for index, luminance in enumerate(luminances[1:8])]
    np.testing.assert_array_equal([item.box for item in estimates], sequence.boxes[1:8])
    assert all(item.confidence == 1 for item in estimates)


def test_stride_extends_the_search_radius_and_retraining_adapts():
    def estimates(images, box, **settings):
        stream = Stream(load_tracker("wisard", radius=3, threshold=0, stride=2, **settings))
        stream.init(images[0], box)
        return [stream.update(image) for image in images[1:]]

    quick = make_translating_sequence(frame_count=6, step=(6, 2))
    np.testing.assert_array_equal(
        [item.box for item in estimates(quick.frames.images, quick.boxes[0])], quick.boxes[1:]
    )
    changed = [quick.frames.images[0], *[make_translating_sequence(seed=1).frames.images[0]] * 12]
    kept, retrained = (estimates(changed, quick.boxes[0], retrain=fraction)[-1].confidence for fraction in (0, 0.3))
    assert kept < 0.5 and retrained > 0.9


def test_wisard_auto_follows_a_target_that_grows():
    image = generate_sequence(1, frame_count=2).frames.images[0]
    stream = Stream(load_tracker("wisard-auto"))
    stream.init(image, (130, 90, 60, 60))
    for zoom in 1.01 ** np.arange(1, 41):
        box = stream.update(cv2.warpAffine(image, cv2.getRotationMatrix2D((159.5, 119.5), 0, zoom), (320, 240))).box
    np.testing.assert_allclose([*(box[:2] + box[2:] / 2), *box[2:]], [160, 120, 60 * zoom, 60 * zoom], atol=5)


def test_wisard_auto_tracks_a_changing_texture_by_color():
    def measure_final_error(**settings):
        rng = np.random.default_rng(0)
        background_image = cv2.resize(rng.integers(0, 255, (30, 40, 3), np.uint8) // np.uint8([8, 1, 1]), (320, 240))
        stream = Stream(load_tracker("wisard-auto", **settings))
        for left in range(60, 180, 6):
            image = background_image.copy()
            image[100:140, left : left + 40] = rng.choice([[250, 20, 20], [180, 90, 0]], (40, 40))
            box = stream.update(image).box if left > 60 else stream.init(image, (left, 100, 40, 40))
        return np.abs(box[:2] + box[2:] / 2 - (left + 20, 120)).max()

    assert measure_final_error() < 6 and measure_final_error(colour_weight=0, colour_zoom=0) > 40


def test_limits():
    with pytest.raises(InputError, match="limit"):
        load_tracker("wisard", radius=64).build(wisard_jax.Settings(radius=64), np.array([4000, 4000]))
    with pytest.raises(InputError, match="bits=40"):
        new_discriminator(KEY, 1000, 40)


def test_default_error_on_babenko_is_at_most_the_papers(unpack_benchmark, cli, tmp_path):
    result = cli.json(
        "eval", unpack_benchmark("babenko") / "babenko", "--tracker", "wisard", "--seeds", 5, "--out", tmp_path
    )
    assert result["metrics"]["center_error"] <= 19.1


@pytest.mark.parametrize("name", ["wisard", "wisard-auto"])
def test_flat_frames_are_reported_as_lost(name):
    sequence = make_translating_sequence()
    stream = Stream(load_tracker(name))
    stream.init(sequence.frames.read(0), sequence.boxes[0])
    assert all(stream.update(np.zeros((72, 96), np.uint8)).lost for _ in range(40))
