"""Times eager PyTorch on the trunk passes of one frame, on a GPU if it has one. Prints milliseconds as JSON.

It always times the paper's DAWN. An optional JSON argument adds trackers: {name: [trunk, [[crops, side], ...]]}.
"""

import json
import statistics
import sys
import time

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Three scales, the target, and the background.
PAPER = "alexnet", [(3, 255), (1, 127), (1, 255)]


def make_block(inputs, outputs, size, stride=1):
    return [nn.Conv2d(inputs, outputs, size, stride), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def make_trunk(name):
    if name == "alexnet":
        pool = nn.MaxPool2d(3, 2)
        layers = [*make_block(3, 96, 11, 2), pool, *make_block(96, 256, 5), pool, *make_block(256, 384, 3)]
        return nn.Sequential(*layers, *make_block(384, 384, 3), nn.Conv2d(384, 256, 3))
    import timm

    if name == "resnet18":
        return timm.create_model("resnet18", features_only=True, out_indices=[3])
    is_large = "large" in name
    model = timm.create_model("mobilenetv3_large_100" if is_large else "mobilenetv3_small_100")
    return nn.Sequential(model.conv_stem, model.bn1, *model.blocks[: 5 if is_large else 4])


def measure_milliseconds(trunk_name, passes, dtype, memory_format):
    trunk = make_trunk(trunk_name).eval().to(DEVICE, dtype, memory_format=memory_format)
    crops = [torch.rand(count, 3, side, side).to(DEVICE, dtype, memory_format=memory_format) for count, side in passes]
    durations = []
    with torch.inference_mode():
        for _ in range(30):
            start_time = time.perf_counter()
            for batch in crops:
                trunk(batch)
            if DEVICE == "cuda":
                torch.cuda.synchronize()
            durations.append(time.perf_counter() - start_time)
    return 1000 * statistics.median(durations)


formats = {
    "float32": (torch.float32, torch.contiguous_format),
    "channels-last bfloat16": (torch.bfloat16, torch.channels_last),
}
trackers = {"paper": PAPER} | (json.loads(sys.argv[1]) if sys.argv[1:] else {})
results = {
    name: {label: measure_milliseconds(*passes, *options) for label, options in formats.items()}
    for name, passes in trackers.items()
}
print(json.dumps(results))
