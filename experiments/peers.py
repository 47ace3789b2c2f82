"""Our trackers' speed beside OpenCV's, by `jaxtrack bench` in one run. Decoding is not counted on either side."""

import argparse
from pathlib import Path

import numpy as np
from environments import time_command

from jaxtrack.report.tables import Table, as_markdown

PAIRS = {"wisard": ("babenko", "opencv:kcf"), "dawn-rpn": ("otb", "opencv:csrt"), "dawn-lite": ("otb", "opencv:nano")}


def measure_round(data: Path, tracker: str, peer: str, per_core: bool) -> list[float]:
    """Return the fps of `tracker` batched and in one stream, and of `peer` in one process and in one per core."""
    bench = "bench", data, "--json", "--tracker"
    _, ours = time_command(*bench, tracker)
    peer_rate = time_command(*bench, peer, "--workers=1")[1]["fps_batched"]  # its threads use every core
    per_core_rate = time_command(*bench, peer)[1]["fps_batched"] if per_core else np.nan
    return [ours["fps_batched"], ours["fps_single"], peer_rate, per_core_rate]


def format_ratios(ratios: np.ndarray) -> str:
    return f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds babenko/ and otb/")
    parser.add_argument("--nano", type=Path, help="the directory of NanoTrack's backbone.onnx and head.onnx")
    parser.add_argument("--trackers", nargs="+", choices=PAIRS)
    parser.add_argument("--per-core", action="store_true", help="also run each peer as one process per core")
    parser.add_argument("--rounds", type=int, default=3, help="alternations of each pair; the table has the medians")
    options = parser.parse_args()
    rows = []
    for name in options.trackers or [name for name in PAIRS if options.nano or name != "dawn-lite"]:
        data, peer = PAIRS[name]
        models = (
            f",backbone={options.nano}/backbone.onnx,neckhead={options.nano}/head.onnx" if name == "dawn-lite" else ""
        )
        rounds = [
            measure_round(options.data / data, name, peer + models, options.per_core) for _ in range(options.rounds)
        ]
        batched, single, peer_rates, _ = np.transpose(rounds)
        rates = ["n/a" if np.isnan(rate) else f"{rate:.0f}" for rate in np.median(rounds, axis=0)]
        ratios = [format_ratios(batched / peer_rates), format_ratios(single / peer_rates)]
        rows.append([name, data, *rates[:2], peer, *rates[2:], *ratios])
    header = ["Tracker", "Data", "Batched", "One stream", "Peer", "Peer fps", "One per core"]
    print(as_markdown(Table([*header, "Batched / peer", "One stream / peer"], rows)))


if __name__ == "__main__":
    main()
