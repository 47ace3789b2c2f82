"""Writes tests/fixtures/trunk_outputs.json: samples of each trunk's outputs in its reference implementation.

Run it in an environment with torch, timm and transformers.
"""

import json
import sys
from pathlib import Path

import numpy as np
import timm
import torch
import transformers

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures"
sys.path.insert(0, str(FIXTURES))

from trunk_samples import make_crop, sample_level  # noqa: E402

SMALL_LAYERS = ["blocks.1.1", "blocks.2.2", "blocks.3.1"]
TIMM_MODELS = {
    "resnet18": ("resnet18.a1_in1k", ["layer2", "layer3"]),
    "resnet34": ("resnet34.a1_in1k", ["layer2", "layer3"]),
    "resnet50": ("resnet50.a1_in1k", ["layer2", "layer3"]),
    "mobilenetv3_small_050": ("mobilenetv3_small_050.lamb_in1k", SMALL_LAYERS),
    "mobilenetv3_small_075": ("mobilenetv3_small_075.lamb_in1k", SMALL_LAYERS),
    "mobilenetv3_small_100": ("mobilenetv3_small_100.lamb_in1k", SMALL_LAYERS),
    "mobilenetv3_large_100": ("mobilenetv3_large_100.ra_in1k", ["blocks.2.2", "blocks.3.3", "blocks.4.1"]),
}


def make_input(size: int) -> torch.Tensor:
    normalized = (make_crop(size) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.from_numpy(np.float32(normalized)).permute(2, 0, 1)[None]


def run_timm(name: str, layers: list[str]) -> dict:
    model = timm.create_model(name, pretrained=True).eval()
    levels = []
    for layer in layers:
        model.get_submodule(layer).register_forward_hook(lambda _, __, output: levels.append(output[0].clone()))
    model(make_input(65))
    return {"source": f"timm/{name}", "size": 65, "levels": [sample_level(x.permute(1, 2, 0).numpy()) for x in levels]}


def run_dinov2() -> dict:
    name = "facebook/dinov2-small"
    states = transformers.AutoModel.from_pretrained(name)(make_input(70), output_hidden_states=True).hidden_states
    tokens = [torch.nn.functional.layer_norm(states[depth][0, 1:], [384], eps=1e-6) for depth in (6, 9, 12)]
    return {"source": name, "size": 70, "levels": [sample_level(x.reshape(5, 5, -1).numpy()) for x in tokens]}


with torch.no_grad():
    outputs = {trunk: run_timm(*model) for trunk, model in TIMM_MODELS.items()} | {"dinov2": run_dinov2()}
lines = (f"{json.dumps(trunk)}: {json.dumps(output)}" for trunk, output in outputs.items())
(FIXTURES / "trunk_outputs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
