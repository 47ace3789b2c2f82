"""Two processes on loopback, as two hosts would be."""

import json
import os
import socket
import subprocess
import time

import jax
import numpy as np
from helpers import JAXTRACK, TINY_PLUGIN, make_translating_sequence, read_tree, write_dataset, write_file
from tiny_trunk import TinyTrunk

from dawn_jax.serialization import load_model
from dawn_jax.trunks import TRUNKS


def start_two_processes(*arguments, devices=1):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    return [
        subprocess.Popen(
            [
                JAXTRACK,
                "--coordinator",
                address,
                "--processes=2",
                f"--process={number}",
                *map(str, arguments),
                "--json",
            ],
            stdout=subprocess.PIPE,
            env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)},
        )
        for number in range(2)
    ]


def collect_results(processes):
    try:
        return [json.loads(item.communicate(timeout=200)[0]) for item in processes]
    finally:
        for item in processes:
            item.kill()


def wait_for_files(process, *paths):
    while not all(path.exists() for path in paths):
        assert process.poll() is None, "the process exited early"
        time.sleep(0.001)


def test_distributed_eval_resumes_after_kill(cli, tmp_path):
    data = write_dataset(
        tmp_path / "data", *(make_translating_sequence(f"s{n}", 150 - 30 * n, step=(0, 0), seed=n) for n in range(5))
    )
    arguments = ("eval", data, "--tracker=wisard", "--batch=1", "--chunk=1", "--out")
    results = tmp_path / "two" / "results"
    first, second = start_two_processes(*arguments, tmp_path / "two")
    try:
        wait_for_files(second, results / "s1.txt")  # its first video of two
        second.kill()
        wait_for_files(first, *(results / f"s{number}.txt" for number in (0, 3, 4)))
    finally:
        first.kill(), second.kill(), first.wait(), second.wait()
    kept = {path: path.stat().st_mtime_ns for path in results.glob("s*")}

    expected = cli.json(*arguments, tmp_path / "one")
    assert [item["metrics"] for item in collect_results(start_two_processes(*arguments, tmp_path / "two"))] == [
        expected["metrics"]
    ] * 2
    assert read_tree(results) == read_tree(tmp_path / "one" / "results")
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


def test_distributed_search_matches_single_process(cli, synthetic_data, tmp_path):
    space = write_file(tmp_path / "space.toml", "rate = {low = 0, high = 1, step = 0.2}")
    arguments = "search", synthetic_data, "--tracker=template", "--space", space, "--sampler=grid", "--no-drop-early"
    both = collect_results(start_two_processes(*arguments, "--population=1", "--out", tmp_path / "two"))
    results = [*both, cli.json(*arguments, "--out", tmp_path / "one")]
    for result in results:
        del result["engine"]  # each process counts its own work
    assert results[0] == results[1] == results[2]


def test_training_on_two_hosts_of_two_devices_equals_one_device(cli, synthetic_data, tmp_path, monkeypatch):
    monkeypatch.setitem(TRUNKS, "tiny", TinyTrunk)
    sizes = 'trunk = "tiny", channels = 64, search_size = 65, target_size = 33, template_cells = 3'
    parts = 'foreground = false, background = false, writes = "features"'
    recipe = write_file(
        tmp_path / "r.toml", f"steps = 1\nbatch = 4\nclips.frames = 1\narchitecture = {{{sizes}, {parts}}}"
    )
    arguments = "train", recipe, "--plugin", TINY_PLUGIN, "--data", synthetic_data, "--out"
    processes = start_two_processes(*arguments, tmp_path / "four", devices=2)
    cli(*arguments, tmp_path / "one")
    assert len({item["sha256"] for item in collect_results(processes)}) == 1
    one, four = (
        np.concatenate(list(map(np.ravel, jax.tree.leaves(load_model(tmp_path / name).variables))))
        for name in ("one", "four")
    )
    # Adam's first step is 1e-4 times the gradient's sign, which a gradient of other clips would often get wrong.
    assert np.mean(np.abs(one - four) < 2e-5) > 0.99
