"""Each of the paper's equations, against values worked out by hand or by plain loops in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dawn_jax import memory
from dawn_jax.architecture import Architecture
from dawn_jax.attention import attend, attention_weights, memory_logits
from dawn_jax.controller import Controller, LstmCarry
from dawn_jax.model import Appearance, Dawn, Gains, init_variables
from dawn_jax.ops.correlation import correlate, mix_windows
from dawn_jax.ops.resampling import average_pool

rng = np.random.default_rng(0)
F = rng.normal(size=(7, 7, 4)).astype(np.float32)
M = rng.normal(size=(3, 3, 4)).astype(np.float32)


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def extract_windows(features, m):
    a = len(features) - m + 1
    return np.array([[features[i : i + m, j : j + m] for j in range(a)] for i in range(a)], np.float64)


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_eq1_attention_is_a_softmax_over_all_positions():
    assert_close(attention_weights(jnp.log(jnp.array([[1.0, 2.0], [3.0, 4.0]]))), [[0.1, 0.2], [0.3, 0.4]])


def test_eq2_logits_correlate_without_flipping():
    features = jnp.arange(9.0).reshape(3, 3, 1)
    assert_close(memory_logits(features, jnp.array([[1.0, 0], [0, 10]])[..., None], 1), [[40, 51], [73, 84]])
    assert_close(memory_logits(F, M, 4), (extract_windows(F, 3) * M).sum((2, 3, 4)) / 4)


def test_eq3_average_pool():
    assert_close(average_pool(jnp.arange(9.0).reshape(3, 3, 1), 2)[..., 0], [[2, 3], [5, 6]])
    assert_close(average_pool(F, 3), extract_windows(F, 3).mean((2, 3)))


def test_eq4_attended_feature():
    weights = softmax(rng.normal(size=(5, 5))).astype(np.float32)
    assert_close(attend(F, weights), (weights[..., None] * extract_windows(F, 3).mean((2, 3))).sum((0, 1)))
    assert_close(mix_windows(F, weights), np.tensordot(weights, extract_windows(F, 3), 2))


def test_eq5_read_key_comes_from_a_layer_norm_lstm():
    controller = Controller(6, 0.2, 0.0)
    carry = LstmCarry(*rng.normal(size=(2, 6)).astype(np.float32))
    observation = rng.normal(size=4).astype(np.float32)
    shapes = jax.eval_shape(lambda: controller.init(jax.random.key(0), carry, observation, False))
    variables = jax.tree.map(lambda item: rng.normal(size=item.shape).astype(np.float32), shapes)
    lstm = variables["params"]["lstm"]
    heads = variables["params"]["signals"]

    def norm(x, layer):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6) * layer["scale"] + layer[
            "bias"
        ]

    i, g, f, o = norm((np.r_[observation, carry.hidden] @ lstm["mix"]["kernel"]).reshape(4, 6), lstm["gates"])
    cell = norm(carry.cell * sigmoid(f + 1) + sigmoid(i) * np.tanh(g), lstm["cell"])
    hidden = np.tanh(cell) * sigmoid(o)
    new, signals = controller.apply(variables, carry, observation, False)
    assert_close(new.cell, cell, 1e-4)
    assert_close(signals.key, hidden @ heads["key"]["kernel"] + heads["key"]["bias"], 1e-4)


def test_read_weights_are_a_softmax_of_cosines():
    slots = jnp.array([[3.0, 0], [0, 2], [1, 1]])[:, None, None] * jnp.ones((3, 2, 2, 1))
    bank = memory.Bank(slots, jnp.zeros(3), jnp.ones(3))
    weights = memory.read_weights(bank, jnp.array([5.0, 0]), jnp.array(2.0))
    assert_close(weights, softmax(2 * np.array([1, 0, 0.5**0.5])))
    assert_close(memory.read(bank, jnp.array([0.5, 0.25, 0.25]))[0, 0], [1.75, 0.75])


def test_eq6_write_by_hand():
    bank = memory.Bank(jnp.array([10.0, 20, 30]).reshape(3, 1, 1, 1), jnp.array([1.0, 0.5, 0.5]), jnp.ones(3))
    access = memory.Access(jnp.array([0.5, 0.0, 0.5]), jnp.array([0.2, 0.4, 0.4]), jnp.array(0.25))
    # Slot 1 wins the tie for least used, so w = (0.2, 0.4, 0.2), and e = 0.25 * 0.4 + 0.4 = 0.5.
    written = memory.write(bank, access, jnp.full((1, 1, 1), 100.0))
    assert_close(written.slots.ravel(), [19, 36, 37])
    assert_close(written.usage, [0.99 + 0.7, 0.495 + 0.4, 0.495 + 0.7])


@given(st.integers(0, 2**31))
def test_memory_never_leaves_the_range_of_what_was_written(seed):
    rng = np.random.default_rng(seed)
    bank = memory.init_bank(jnp.full((2, 2, 1), 3.0), 4)
    for value in rng.uniform(2, 5, 6):
        weights = memory.read_weights(bank, jnp.asarray(rng.normal(size=1)), jnp.array(1.0))
        bank = memory.write(bank, memory.Access(weights, rng.dirichlet(np.ones(3)), rng.random()), value)
        assert_close(weights.sum(), 1)
        assert bank.slots.min() >= 0 and bank.slots.max() <= 5 and bank.filled.max() <= 1 + 1e-6
        assert 2 - 1e-3 <= memory.read(bank, weights, normalised=True).min() <= 5


@pytest.fixture(scope="module")
def paper():
    architecture = Architecture()
    return Dawn(architecture), init_variables(architecture, jax.random.key(0))


def test_papers_sizes(paper):
    model, variables = paper

    def get_output_shape(method, *inputs):
        return jax.tree.map(np.shape, jax.eval_shape(lambda: model.apply(variables, *inputs, method=method)))

    crop = jnp.zeros((255, 255, 3))
    assert get_output_shape(Dawn.embed, crop) == (22, 22, 256)
    assert get_output_shape(Dawn.extract_from_crop, crop) == ((6, 6, 256), (6, 6, 256), None)
    assert get_output_shape(Dawn.__call__, crop).logits == (1, 17, 17, 1)
    memories = get_output_shape(Dawn.init_memory, Appearance(*jnp.zeros((2, 6, 6, 256))))
    assert memories.foreground.bank.slots == memories.background.bank.slots == (8, 6, 6, 256)
    assert memories.foreground.carry.hidden == (512,)
    assert (
        sum(layer["kernel"].size for layer in variables["params"]["trunk"].values() if "kernel" in layer) == 3_745_824
    )


def test_eq7_and_8_residual_template_subtraction_and_heat_map(paper):
    model, variables = paper
    target, background = rng.normal(size=(2, 6, 6, 256)).astype(np.float32)
    features = rng.normal(size=(22, 22, 256)).astype(np.float32)
    memories = model.apply(variables, Appearance(target, background), method=Dawn.init_memory)
    recall = model.apply(variables, memories, features, method=Dawn.recall)

    # Only slot 0 is filled, with the first frame's value.
    layer = variables["params"]["foreground_controller"]["signals"]["channel_gate"]
    gate = sigmoid(np.asarray(recall.memories.foreground.carry.hidden @ layer["kernel"] + layer["bias"]))
    foreground = target + gate * float(recall.foreground.read_weights[0]) * target
    assert_close(recall.memories.previous, foreground)
    assert_close(recall.template, foreground - float(recall.background.read_weights[0]) * background)
    assert_close(recall.attention_logits, (extract_windows(features, 6) * target).sum((2, 3, 4)), 1e-3)

    response = (extract_windows(features, 6) * np.asarray(recall.template)).sum((2, 3, 4))
    assert_close(correlate(features, recall.template), response, 1e-3)
    logits = model.apply(
        variables, features[None], recall.template[None], target[None], method=Dawn.predict_boxes
    ).logits
    assert_close(logits[0, ..., 0], response / np.sqrt(1 + 1e-3), 1e-3)  # an untrained batch norm

    later = model.apply(
        variables,
        model.apply(variables, recall, Appearance(-target, background), method=Dawn.write_memory),
        features,
        method=Dawn.recall,
    )
    assert_close(
        later.attention_logits, (extract_windows(features, 6) * foreground).sum((2, 3, 4)), 1e-3
    )  # from before the subtraction
    off = model.apply(variables, memories, features, Gains(0, 0, 0), method=Dawn.recall)
    assert_close(off.template, target)
    assert not off.attention_logits.any()
