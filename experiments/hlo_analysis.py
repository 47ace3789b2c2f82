"""Counts the kernels, written bytes and control flow in the text of an optimized XLA GPU program."""

import math
import re
from collections import Counter
from typing import NamedTuple

_KERNELS = {"fusion", "custom-call", "copy", "sort"}
_INSTRUCTION = re.compile(r"\s*(?:ROOT )?%\S+ = (?P<shape>.*?) (?P<opcode>[a-z][a-z-]*)\((?P<rest>.*)")


class StepCounts(NamedTuple):
    kernels: int = 0
    bytes_written: int = 0  # the kernels' outputs, without library workspaces
    fixed_loops: int = 0  # their bodies count once for each iteration
    host_dependent: int = 0  # branches, and loops whose trip count is data; their bodies count once


def _parse_computations(text):
    """Return the instructions of each computation by name, and those of the entry computation under "ENTRY"."""
    computations = {}
    for line in text.splitlines():
        if header := re.match(r"(ENTRY )?%(\S+) \(.*\{$", line):
            instructions = computations["ENTRY" if header[1] else header[2]] = []
        elif instruction := _INSTRUCTION.match(line):
            instructions.append(instruction)
    return computations


def count_output_bytes(instruction):
    arrays = re.findall(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]", instruction["shape"])
    if instruction["opcode"] == "custom-call" and re.search(r'target="__cu(blas|dnn)', instruction["rest"]):
        arrays = arrays[:1]
    return sum(int(bits or 8) // 8 * math.prod(map(int, filter(None, sizes.split(",")))) for bits, sizes in arrays)


def _get_trip_count(instruction):
    trip_count = re.search(r'"known_trip_count":\{"n":"(\d+)"', instruction["rest"])
    return trip_count and int(trip_count[1])


def _get_callees(instruction):
    attributes = r"(?:body|to_apply|true_computation|false_computation)=%[\w.-]+|branch_computations=\{[^}]*\}"
    return re.findall(r"%([\w.-]+)", " ".join(re.findall(attributes, instruction["rest"])))


def _count(computations, name):
    counts = Counter()
    for instruction in computations[name]:
        opcode = instruction["opcode"]
        if opcode in _KERNELS:
            counts.update(kernels=1, bytes_written=count_output_bytes(instruction))
        elif opcode in ("while", "conditional", "call"):
            trip_count = _get_trip_count(instruction)
            counts.update(fixed_loops=int(bool(trip_count)), host_dependent=int(opcode != "call" and not trip_count))
            for callee in _get_callees(instruction):
                inner = _count(computations, callee)
                for key in ("kernels", "bytes_written"):
                    inner[key] *= trip_count or 1
                counts.update(inner)
    return counts


def analyze_hlo(text, scan_length=None):
    """Count the whole program or, given `scan_length`, one iteration of its outermost loop of that length."""
    computations = _parse_computations(text)
    name = "ENTRY"
    if scan_length:
        (scan,) = (instruction for instruction in computations[name] if _get_trip_count(instruction) == scan_length)
        (name,) = _get_callees(scan)
    return StepCounts(**_count(computations, name))
