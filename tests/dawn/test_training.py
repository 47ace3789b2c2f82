from dataclasses import replace
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TINY_PLUGIN, kill_command_when, make_translating_sequence, write_dataset, write_file
from safetensors.numpy import save_file
from tiny_trunk import TinyTrunk

from dawn_jax.architecture import Architecture
from dawn_jax.cross_attention import CrossAttention, extract_reference
from dawn_jax.heads import HEADS, Head, Proposals
from dawn_jax.model import Dawn, init_variables
from dawn_jax.ops.layers import BATCH_AXIS, Conv
from dawn_jax.ops.resampling import get_cell_centers
from dawn_jax.serialization import Model, load_model, save_model
from dawn_jax.tracking.step import Steps
from dawn_jax.training import losses, read_recipe
from dawn_jax.training.data.clips import Clip, make_clip
from dawn_jax.training.data.loader import load_batches
from dawn_jax.training.data.sampler import ClipSampler
from dawn_jax.training.recipe import ClipConfig, OptimizerConfig, Recipe
from dawn_jax.training.train_step import TrainState, init_train_state, make_train_step
from dawn_jax.training.unroll import clip_loss
from dawn_jax.trunks import TRUNKS
from dawn_jax.trunks.pretrained import load_pretrained_params
from jaxtrack import Dataset, InputError, Sequence, load_dataset
from jaxtrack.boxes import from_center, iou
from jaxtrack.frame import as_frame
from jaxtrack.media.images import InMemoryFrames

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")
RECIPES = Path(__file__).parents[2] / "experiments" / "train"
TINY = Path(__file__).parents[1] / "fixtures" / "version_1"
LITE = RECIPES / "dawn-lite.toml"
EFFECTS = "rotation_share", "lighting_share", "group_share"
TINY_SIZES = ["trunk=tiny", "search_size=65", "target_size=33", "template_cells=3", "controller_size=4", "slots=2"]
ABSENCES = "leaving_share", "missed_share"
BRIEF = [
    f"--set={item}"
    for item in ("batch=2", "clips.frames=2", "steps=12", "checkpoint_every=2", "optimiser.trunk_rate=0")
]


def test_papers_labels_and_loss():
    def count_positives(side):
        gradient = jax.grad(losses.response_map_loss)(
            jnp.zeros((17, 17, 1)), jnp.array([-0.5, -0.5, 1, 1]) * side, True, 8
        )
        return int((gradient < 0).sum())

    assert (count_positives(64), count_positives(96)) == (5, 13)
    assert losses.response_map_loss(jnp.zeros((17, 17, 1)), jnp.array([-32.0, -32, 64, 64]), True, 8) == pytest.approx(
        np.log(2)
    )


def test_clip_boxes_match_the_object_after_warping():
    image = np.zeros((200, 200, 3), np.uint8)
    image[80:120, 70:130] = 255
    outline = (np.array([[70.0, 80], [100, 80], [130, 80], [130, 120], [100, 120], [70, 120]]),)
    photos = Dataset(
        "", "coco", (Sequence("a", np.array([[70.0, 80, 60, 40]]), InMemoryFrames([image]), outline=outline),)
    )
    recipe = read_recipe(
        LITE,
        [
            f"clips.{name}=0"
            for name in ("distractors", "occlusion_share", "degrade", "part_share", "cutout_share", *ABSENCES, *EFFECTS)
        ],
    )
    overlaps = []
    for seed in range(8):
        clip = make_clip(
            ClipSampler([photos], recipe.clips), recipe.architecture, recipe.clips, np.random.default_rng(seed)
        )
        for crop, box in zip(clip.crops[:5, ..., 1], clip.boxes):
            rows, columns = np.nonzero(crop > crop.max() / 2)
            drawn = np.array([columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1])
            overlaps.append(iou(drawn - np.array([1, 1, 0, 0]) * len(crop) / 2, box))
    assert np.median(overlaps) > 0.93 and min(overlaps) > 0.75


@pytest.mark.parametrize("cause", ["occlusion_share", *ABSENCES])
def test_clip_visibility_matches_visible_pixels(cause):
    image = np.zeros((600, 600, 3), np.uint8)
    image[280:320, 270:330, 0] = 255
    target = Sequence("a", np.array([[270.0, 280, 60, 40]]), InMemoryFrames([image]))
    other = make_translating_sequence(frame_count=1)
    recipe = read_recipe(RECIPES / "paper-dawn.toml", [f"clips.{cause}=0.7", "clips.frames=6"])
    sampler = ClipSampler([Dataset("", "coco", (target,))], recipe.clips)
    sampler.sample_object = ClipSampler([Dataset("", "coco", (other,))], recipe.clips).sample_object
    clips = [make_clip(sampler, recipe.architecture, recipe.clips, np.random.default_rng(seed)) for seed in range(8)]
    red = np.array([((clip.crops[..., 0] > 240) & (clip.crops[..., 1] < 8)).sum((1, 2)) for clip in clips])
    stated = np.array([clip.visible for clip in clips])
    assert (stated < 0.1).any() and np.abs(red / red[:, :1] - stated).mean() < 0.08


def test_labels_without_area_are_not_sampled():
    sequence = make_translating_sequence()
    recipe = read_recipe(LITE)
    sequence.boxes[::2, 2] = -5
    sampler = ClipSampler([Dataset("", "own", (sequence,))], recipe.clips)
    assert all(
        (
            make_clip(sampler, recipe.architecture, recipe.clips, np.random.default_rng(seed)).write_boxes[:, 2:] > 0
        ).all()
        for seed in range(5)
    )


def test_reused_clip_is_mirrored_and_loader_resumes_identically():
    recipe = read_recipe(LITE, ["clips.uses=2", "clips.frames=1"])
    sampler = ClipSampler([Dataset("", "own", (make_translating_sequence(),))], recipe.clips)
    batches = list(load_batches(recipe, sampler, range(17), range(2)))
    mirror = Clip(*(item[1] for item in batches[0]))
    original = Clip(*(item[0] for item in batches[16]))
    assert np.array_equal(mirror.crops, original.crops[:, :, ::-1])
    for actual, expected in [(mirror.boxes, original.boxes), (mirror.write_boxes, original.write_boxes)]:
        assert actual[:, 0] == pytest.approx(-expected[:, 0] - expected[:, 2], abs=1e-4)
        assert actual[:, 1:] == pytest.approx(expected[:, 1:], abs=1e-4)
    assert len({crops.tobytes() for batch in batches for crops in batch.crops}) == 34
    (resumed,) = load_batches(recipe, sampler, range(16, 17), range(2))
    assert all(map(np.array_equal, resumed, batches[16]))


VARIANTS = {
    "siamfc": ["foreground=false", "background=false", "attention=none"],
    "memtrack": ["background=false", "attention=additive"],
    "mavot-like": ["attention=none"],
    "dawn-rpn": ["head=rpn"],
    "parts": ["head=parts"],
    "custom-head": ["head=custom"],
    "dawn": [],
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_paper_variants_train_every_parameter_and_track(variant, monkeypatch):
    monkeypatch.setitem(TRUNKS, "tiny", TinyTrunk)
    monkeypatch.setitem(HEADS, "custom", HEADS["correlation"])
    assignments = [f"architecture.{item}" for item in TINY_SIZES + VARIANTS[variant]]
    recipe = read_recipe(RECIPES / "paper-dawn.toml", assignments)
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: init_variables(recipe.architecture, jax.random.key(0)))
    variables = jax.tree.map(lambda leaf: rng.uniform(0.1, 0.5, leaf.shape).astype(np.float32), shapes)
    assert ("background_controller" in variables["params"]) == (variant not in ("siamfc", "memtrack"))

    crops = rng.integers(0, 256, (1, 1, 4, 65, 65, 3), np.uint8)
    clips = Clip(
        crops,
        *[np.tile(np.float32([-12, -12, 24, 24]), (1, 1, 4, 1)), np.ones((1, 1, 4), bool)] * 2,
        np.zeros((1, 1, 4), bool),
    )
    compute_gradient = jax.grad(lambda *arguments: clip_loss(recipe, *arguments)[0])
    keys = jax.random.split(jax.random.key(0), 1)
    gradients = jax.jit(jax.vmap(compute_gradient, (None, 0, None), axis_name=BATCH_AXIS))(variables, clips, keys)
    for module, gradient in gradients["params"].items():
        assert 0 < sum(np.abs(leaf).sum() for leaf in jax.tree.leaves(gradient)) < np.inf, module

    if variant == "parts":
        assert gradients["params"]["head"]["Conv_6"]["bias"][0, 1:].any()  # the box outputs

    steps = Steps(recipe.architecture)
    frame = as_frame(np.zeros((9, 9), np.uint8))
    state = jax.eval_shape(steps.init, variables, recipe.settings, frame, jnp.ones(4), None)
    next_state, _ = jax.eval_shape(steps.step, variables, recipe.settings, state, frame)
    assert jax.tree.map(np.shape, next_state) == jax.tree.map(np.shape, state)


def test_quality_loss_scores_a_response_map_at_its_interpolated_peak(monkeypatch):
    peak = np.float32([4, -4])  # halfway between cells, which are 8 pixels apart

    class FixedResponseHead(Head):
        def __call__(self, features, template, first, training):
            logits = 3 - ((get_cell_centers(9, self.stride) - peak) ** 2).sum(-1, keepdims=True) / 16
            return Proposals(jnp.broadcast_to(logits, (len(features), *logits.shape)), None)

    monkeypatch.setitem(TRUNKS, "tiny", TinyTrunk)
    monkeypatch.setitem(HEADS, "fixed", FixedResponseHead)
    recipe = read_recipe(RECIPES / "paper-dawn.toml", [f"architecture.{item}" for item in [*TINY_SIZES, "head=fixed"]])
    recipe = replace(recipe, loss="quality")
    variables = init_variables(recipe.architecture, jax.random.key(0))

    def compute_metrics(center):
        boxes = jnp.tile(from_center(center, jnp.full(2, recipe.architecture.nominal_side)), (1, 2, 1))
        flags = np.ones((1, 2), bool)
        clips = Clip(np.zeros((1, 2, 65, 65, 3), np.uint8), boxes, flags, boxes, flags, ~flags)
        return clip_loss(recipe, variables, clips, jax.random.split(jax.random.key(0), 1))[1][1]

    centers = np.float32([peak, [0, 0], [8, 0], [0, -8], [8, -8]])  # the peak, and the four cells around it
    metrics = jax.jit(jax.vmap(compute_metrics, axis_name=BATCH_AXIS))(centers)
    assert metrics["loss"].argmin() == 0
    assert metrics["overlap"][0] > 0.9 > metrics["overlap"][1:].max()


@pytest.mark.parametrize("cells", [5, 8])
def test_template_that_cannot_be_centered_is_rejected(cells):
    architecture = Architecture(template_cells=cells)
    variables = jax.eval_shape(lambda: init_variables(architecture, jax.random.key(0)))
    with pytest.raises(InputError, match="cannot be centered in the 6 cells"):
        jax.eval_shape(
            partial(Dawn(architecture).apply, method=Dawn.extract_from_crop), variables, jnp.zeros((255, 255, 3))
        )


def test_custom_trunk(monkeypatch):
    class Patches(nn.Module):
        dtype: object
        stride = 16

        @nn.compact
        def __call__(self, crops, training):
            return [nn.Conv(8, (15, 15), 16, "VALID")(crops)]

    monkeypatch.setitem(TRUNKS, "patches", Patches)
    architecture = Architecture(trunk="patches", controller_size=8)
    crop = jnp.zeros((255, 255, 3))
    assert jax.eval_shape(
        lambda: Dawn(architecture).apply(init_variables(architecture, jax.random.key(0)), crop)
    ).logits.shape == (1, 11, 11, 1)


def test_train_step_updates_trunk_except_frozen_layers(monkeypatch):
    class TwoLayers(nn.Module):
        dtype: object
        stride = 8

        @nn.compact
        def __call__(self, crops, training):
            return [Conv(8, 2, 2, name="late")(nn.relu(Conv(8, 4, 4, name="early")(crops / 255)))]

    monkeypatch.setitem(TRUNKS, "two", TwoLayers)
    changes = {"trunk": "two", "head": "correlation", "channels": 0, "search_size": 97, "cross_attention": False}
    architecture = replace(read_recipe(LITE).architecture, **changes)
    architecture = replace(architecture, foreground=False, background=False)
    recipe = Recipe(architecture, optimiser=OptimizerConfig(l2=0, frozen="*rl"))
    before = jax.device_get(init_variables(architecture, jax.random.key(0)))
    crops = np.random.default_rng(0).integers(0, 256, (1, 2, 97, 97, 3), np.uint8)
    clips = Clip(crops, *[np.float32([[[-20, -20, 40, 40]] * 2]), np.ones((1, 2), bool)] * 2, np.zeros((1, 2), bool))
    update = make_train_step(recipe, jax.sharding.Mesh(np.array(jax.devices()[:1]), (BATCH_AXIS,)))
    after = update(init_train_state(recipe, before), clips, np.zeros((1, 2), np.uint32), 0.01, 0.0)[0].variables
    same = jax.tree.map(np.array_equal, before["params"]["trunk"], after["params"]["trunk"])
    assert same == {"early": {"kernel": True, "bias": True}, "late": {"kernel": False, "bias": False}}
    with pytest.raises(InputError, match="did you mean 'early'"):
        init_train_state(replace(recipe, optimiser=OptimizerConfig(frozen="late erly")), before)


def test_batch_norm_is_folded_into_pretrained_kernels(tmp_path):
    norm = {"weight": [2.0], "bias": [1.0], "running_mean": [3.0], "running_var": [16.0]}
    tensors = {"layer1.0.conv2.weight": np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)}
    save_file(tensors | {f"layer1.0.bn2.{name}": np.float32(value) for name, value in norm.items()}, tmp_path / "trunk")
    reference = {"layer1.0.conv2": {"kernel": np.zeros((2, 3, 1, 1)), "bias": np.zeros(1)}}
    folded = load_pretrained_params(str(tmp_path / "trunk"), reference)["layer1.0.conv2"]
    np.testing.assert_allclose(
        np.r_[folded["kernel"].ravel(), folded["bias"]], [0, 0.5, 1, 1.5, 2, 2.5, -0.5], atol=1e-5
    )
    with pytest.raises(InputError, match="does not fit"):
        load_pretrained_params(str(tmp_path / "trunk"), {"conv1": {"kernel": np.zeros((7, 7, 3, 64))}})


def test_killed_training_resumes_to_the_same_weights(cli, synthetic_data, tmp_path, monkeypatch):
    other = write_dataset(tmp_path / "other", make_translating_sequence())
    prepared = cli.json("data", "prepare", other)["prepared"][0]
    sizes = "trunk=tiny", "channels=8", "head_channels=8", "search_size=65", "target_size=36", "template_cells=4"
    changes = [*(f"architecture.{size}" for size in sizes), "clips.shift=12", "clips.scene_margin=8"]
    changes += ["architecture.cross_attention=true", "write_loss=0.1", "optimiser.averaged_share=1"]
    changes += ["clips.open_loop_until=0", "optimiser.frozen="]
    recipe = read_recipe(LITE, changes)
    monkeypatch.setitem(TRUNKS, "tiny", TinyTrunk)
    start = Model(recipe.architecture, recipe.settings, init_variables(recipe.architecture, jax.random.key(0)))
    save_model(start, tmp_path / "start.safetensors")
    arguments = (
        "train",
        LITE,
        f"--plugin={TINY_PLUGIN}",
        *(f"--set={change}" for change in changes),
        "--data",
        synthetic_data,
        prepared,
        "--weights",
        tmp_path / "start.safetensors",
        "--validate",
        other,
        *BRIEF,
        "--out",
    )
    whole = cli.json(*arguments, tmp_path / "whole")["sha256"]
    kill_command_when([*arguments, tmp_path / "killed"], (tmp_path / "killed" / "checkpoints" / "2").exists)
    assert load_model(tmp_path / "killed").compute_digest() != whole
    assert (
        cli.json(*arguments, tmp_path / "killed")["sha256"]
        == whole
        == load_model(tmp_path / "killed" / "checkpoints" / "12").compute_digest()
    )

    trained = load_model(tmp_path / "whole")
    same = jax.tree.map(np.array_equal, start.variables["params"], trained.variables["params"])
    assert all(jax.tree.leaves(same.pop("trunk"))) and not any(jax.tree.leaves(same))
    assert b"validation/success_auc" in next((tmp_path / "whole" / "logs").iterdir()).read_bytes()
    assert (
        "trained on 1"
        in cli.json("eval", other, "--weights", tmp_path / "whole", "--out", tmp_path / "run")["notes"][0]
    )
    assert "recipe.seed is 0, but 1 was requested" in cli.error(*arguments, tmp_path / "whole", "--set=seed=1")


@pytest.mark.parametrize(("finished_steps", "expected_average"), [(0, 8.5), (5, 3.5)])
def test_stages_and_weight_averaging(monkeypatch, finished_steps, expected_average):
    from dawn_jax.training import stepping

    calls = []

    def make_counting_step(stage, mesh):
        def update(state, clips, keys, rate, closed_loop_share):
            calls.append((int(clips[0]), stage.scene_size, closed_loop_share))
            return state._replace(variables={"count": state.variables["count"] + 1}), {}

        return update

    monkeypatch.setattr(stepping, "make_train_step", make_counting_step)
    monkeypatch.setattr(stepping, "load_batches", lambda stage, sampler, steps, indices: np.array(steps)[:, None])
    clips = ClipConfig(scene_margin=10, closed_loop_share=0.8, open_loop_until=0.2)
    architecture = Architecture(head="parts", writes="features")
    recipe = Recipe(architecture, clips=clips, optimiser=OptimizerConfig(averaged_share=0.4), steps=10, batch=1)
    state = TrainState({"count": 0.0}, None, {"count": 0.0})
    *_, (step, state, _) = stepping.run_steps(recipe, None, stepping.make_mesh(1), state, finished_steps)
    expected_calls = [(0, 255, 0), (1, 255, 0), (2, 275, 0.4), *((index, 275, 0.8) for index in range(3, 10))]
    assert (step, calls) == (10, expected_calls[finished_steps:])
    assert state.get_model_variables()["count"] == pytest.approx(expected_average)


def test_write_loss_opens_the_skip_gate_for_occluded_and_misplaced_boxes():
    box = jnp.array([0.0, 0, 40, 40])
    get_slope = partial(jax.grad(losses.write_loss), 0.5)
    assert get_slope(box, box, 1.0) > 0
    assert get_slope(box, box, 0.1) < 0
    assert get_slope(box.at[0].set(35), box, 1.0) < 0


def test_cross_attention_finds_a_target_whose_shape_has_changed():
    def make_features(rows, columns):
        return 2 * jax.nn.one_hot(jnp.zeros((15, 15), int).at[rows, columns].set(1), 4)

    reference = extract_reference(make_features(slice(5, 10), slice(5, 10)), jnp.array([-20.0, -20, 40, 40]), 8)
    features = make_features(slice(1, 13), slice(9, 11))
    (_, probability), _ = CrossAttention().init_with_output(jax.random.key(0), features, reference[None])
    np.testing.assert_allclose(probability[..., 0], features[..., 1] / 2, atol=0.01)
    correct, transposed = jnp.array([[12.0, -52, 16, 96], [-52, 12, 96, 16]])
    assert losses.cross_attention_loss(probability, correct, 1.0, 8) < 0.05
    assert losses.cross_attention_loss(probability, transposed, 1.0, 8) > 1


def test_non_finite_loss_stops_training_and_keeps_the_last_checkpoint(synthetic_data, tmp_path, monkeypatch):
    from dawn_jax.training import loop, stepping

    def load_nan_batches(*arguments):
        for step, clips in enumerate(load_batches(*arguments), 1):
            yield clips._replace(boxes=clips.boxes * np.nan) if step > 6 else clips

    monkeypatch.setattr(stepping, "load_batches", load_nan_batches)
    monkeypatch.setitem(TRUNKS, "tiny", TinyTrunk)
    recipe = read_recipe(TINY / "recipe.toml", ["steps=12"])
    start = load_model(TINY / "partial-training")
    datasets = [load_dataset(synthetic_data)]
    with pytest.raises(InputError, match="keeps the checkpoint of step 6"):
        loop.train(recipe, datasets, tmp_path, start=start)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(load_model(tmp_path).variables))
    wider = replace(recipe, architecture=replace(recipe.architecture, channels=8))
    with pytest.raises(InputError, match="the recipe expects shape"):
        loop.train(wider, datasets, tmp_path, start=start)


def test_unknown_recipe_key_is_rejected(cli, synthetic_data, tmp_path):
    recipe = write_file(tmp_path / "r.toml", "[architecture]\nslot = 4\n")
    assert "did you mean 'architecture.slots'" in cli.error(
        "train", recipe, "--data", synthetic_data, "--out", tmp_path / "out"
    )


def test_recipe_overrides_the_recipes_that_it_extends(tmp_path):
    write_file(tmp_path / "bases" / "first.toml", 'extends = "dawn-lite"\nsteps = 3\nseed = 4\nclips.frames = 2\n')
    path = write_file(tmp_path / "second.toml", 'extends = "bases/first.toml"\nsteps = 5\nclips.span = 9\n')
    expected = read_recipe(LITE, ["steps=5", "seed=4", "clips.frames=2", "clips.span=9", "clips.uses=1"])
    assert read_recipe(path, ["clips.uses=1"]) == expected


@pytest.mark.parametrize(
    ("base", "message"),
    [("second.toml", "extends itself"), ("missing.toml", "missing.toml"), ("dawn-lit", "did you mean 'dawn-lite'")],
)
def test_cyclic_or_missing_base_recipe_is_rejected(cli, synthetic_data, tmp_path, base, message):
    write_file(tmp_path / "first.toml", f'extends = "{base}"\n')
    path = write_file(tmp_path / "second.toml", 'extends = "first.toml"\n')
    assert message in cli.error("train", path, "--data", synthetic_data, "--out", tmp_path / "out")


@pytest.mark.parametrize("video_count", [1, 2])
def test_impostor_is_another_videos_target_with_its_own_box(video_count):
    sequences = []
    for channel, (width, height) in list(enumerate([(60, 40), (20, 60)]))[:video_count]:
        image = np.zeros((600, 600, 3), np.uint8)
        image[280 : 280 + height, 270 : 270 + width, channel] = 255
        sequences.append(Sequence(str(channel), np.array([[270.0, 280, width, height]]), InMemoryFrames([image])))
    recipe = read_recipe(RECIPES / "paper-dawn.toml", ["clips.impostor_share=0.5", "clips.frames=8"])
    sampler = ClipSampler([Dataset("", "coco", tuple(sequences))], recipe.clips)
    clip = make_clip(sampler, recipe.architecture, recipe.clips, np.random.default_rng(0))
    channels = clip.crops.sum((1, 2)).argmax(-1)
    assert clip.is_impostor.any() == (video_count == 2)
    np.testing.assert_array_equal(clip.is_impostor, channels != channels[0])
    np.testing.assert_array_equal(clip.is_impostor, clip.visible == 0)
    np.testing.assert_array_equal(clip.boxes[:, 2] < clip.boxes[:, 3], channels == 1)


@pytest.mark.parametrize("is_impostor", [False, True])
def test_absent_target_lowers_every_score_and_only_an_impostor_trains_the_boxes(is_impostor):
    boxes = jnp.tile(jnp.array([-10.0, -10, 20, 20]), (5, 5, 1, 1))
    labels = jnp.array([-15.0, -15, 30, 30]), jnp.zeros(()), jnp.array(is_impostor)
    logit_gradient, box_gradient = jax.grad(losses.quality_loss, (0, 1))(jnp.zeros((5, 5, 1)), boxes, *labels, 8)
    assert (logit_gradient > 0).all()
    assert (box_gradient[2, 2, 0, 2:] < 0).all() if is_impostor else not box_gradient.any()
