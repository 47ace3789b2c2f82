"""Checks an accelerator's results against the CPU's, and times tracking, search and training on it.

Each task has its own process. Up to `--processes` of them share the device's memory and compile at once, and are then
timed one at a time. Each result is appended to `--out` as it arrives. Tasks are stopped at `--timeout`.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from itertools import batched
from pathlib import Path

import psutil

TRACKERS = ["wisard", "wisard-auto", "dawn-lite", "dawn-rpn", "dawn", "paper"]
RECIPES = ["train:dawn-lite", "train:dawn-rpn"]
_TASKS_WITHOUT_JAX_DEVICE = {"cpu", "pytorch"}
CASES = ["resident", "streamed", "eval", "search", "train", "pytorch"]
_PROCESS_BYTES = 8e9  # host memory that one task may need
_DEVICE_MEMORY_FRACTION = 0.7  # of all concurrent tasks together
_MAX_MEAN_IOU_DIFFERENCE = 0.01


def run_task(task, arguments, memory_fraction, compiled_barrier, timing_lock):
    """Prepare the cases of `task`, wait until all tasks have, and then run each alone."""
    # The engine sizes its frame cache by this limit, and would otherwise plan with the whole device in every task.
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(memory_fraction)
    if task in _TASKS_WITHOUT_JAX_DEVICE:
        os.environ["JAX_PLATFORMS"] = "cpu"
    try:
        from gpu_cases import prepare_cases

        cases = prepare_cases(task, arguments)
        print(f"{task} is compiled", file=sys.stderr, flush=True)
    finally:
        compiled_barrier.wait()
    for case in cases:
        with timing_lock, arguments.out.open("a") as file:
            for result in case():
                print(json.dumps(result), file=file, flush=True)
                print({key: value for key, value in result.items() if key != "boxes"}, file=sys.stderr, flush=True)


def run_tasks(tasks, arguments):
    """Return the tasks that failed or timed out."""
    context = multiprocessing.get_context("spawn")
    deadline = time.monotonic() + arguments.timeout
    failed_tasks = []
    for wave in batched(tasks, arguments.processes):
        memory_fraction = _DEVICE_MEMORY_FRACTION / max(len(set(wave) - _TASKS_WITHOUT_JAX_DEVICE), 1)
        shared = arguments, memory_fraction, context.Barrier(len(wave)), context.Lock()
        processes = {task: context.Process(target=run_task, args=(task, *shared)) for task in wave}
        for process in processes.values():
            process.start()
        for task, process in processes.items():
            process.join(max(deadline - time.monotonic(), 0))
            if process.exitcode != 0:
                process.kill()
                failed_tasks.append(task)
    return failed_tasks


def compare_with_cpu(name, device_result, cpu_result):
    """Return whether the results agree, and a description. WiSARD must be bit-exact."""
    if device_result["boxes"] == cpu_result["boxes"]:
        return True, "identical"
    difference = abs(device_result["mean_iou"] - cpu_result["mean_iou"])
    is_close = not name.startswith("wisard") and difference <= _MAX_MEAN_IOU_DIFFERENCE
    return is_close, f"mean IoU {device_result['mean_iou']:.4f} and {cpu_result['mean_iou']:.4f}"


def print_report(path):
    """Print the saved results as a table, and return the trackers that disagree with the CPU."""
    from jaxtrack.report.tables import Table, as_markdown

    results = {(result["tracker"], result["case"]): result for result in map(json.loads, path.read_text().splitlines())}
    rows = []
    mismatched = []
    for name in (name for name in TRACKERS if any(tracker == name for tracker, _ in results)):
        rates = [f"{results[name, case]['fps']:,.0f}" if (name, case) in results else "" for case in CASES]
        comparison = ""
        if (name, "check") in results and (name, "cpu") in results:
            agrees, comparison = compare_with_cpu(name, results[name, "check"], results[name, "cpu"])
            mismatched += [] if agrees else [name]
        rows.append([name, *rates, comparison])
    print(as_markdown(Table(["Frames per second", *CASES, "Against the CPU"], rows)))
    return mismatched


def main():
    max_processes = max(min(os.cpu_count() // 2 + 2, int(psutil.virtual_memory().available / _PROCESS_BYTES)), 1)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a dataset, for the check and the eval and search cases")
    parser.add_argument("--tasks", nargs="+", choices=[*TRACKERS, *RECIPES, "pytorch"], help="default: all")
    parser.add_argument("--out", type=Path, default=Path("gpu-results.jsonl"), help="must not exist")
    parser.add_argument("--processes", type=int, default=max_processes, help="default: by the cores and free memory")
    parser.add_argument("--timeout", type=float, default=460, help="in seconds, for all tasks")
    parser.add_argument("--small", action="store_true", help="use small batches, to try the script on a CPU")
    arguments = parser.parse_args()
    arguments.tasks = arguments.tasks or [*TRACKERS, *RECIPES, "pytorch"]
    if arguments.out.exists():
        parser.error(f"{arguments.out} already exists")
    arguments.out.touch()
    failed_tasks = run_tasks(["cpu", *arguments.tasks], arguments)
    problems = [f"{name} differs from the CPU" for name in print_report(arguments.out)]
    problems += [f"{task} failed or timed out" for task in failed_tasks]
    sys.exit("; ".join(problems) or None)


if __name__ == "__main__":
    main()
