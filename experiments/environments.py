"""Runs other programs. Peers and other toolkits conflict with our dependencies, so each has its own environment."""

import json
import subprocess
import sys
import time
import venv
from pathlib import Path

JAXTRACK = Path(sys.executable).with_name("jaxtrack")


def time_command(*arguments: object) -> tuple[float, dict]:
    """Return the duration of a `jaxtrack` command in seconds, and its JSON output."""
    start_time = time.perf_counter()
    completed = subprocess.run([JAXTRACK, *map(str, arguments)], capture_output=True, text=True)
    if completed.returncode:
        sys.exit(completed.stderr)
    return time.perf_counter() - start_time, json.loads(completed.stdout) if "--json" in arguments else {}


def get_environment_python(name: str, *requirements: str) -> Path:
    """Return the interpreter of `.venv-NAME` in the checkout, which is created on first use."""
    directory = Path(__file__).resolve().parent.parent / f".venv-{name}"
    python = directory / "bin" / "python"
    marker = directory / "installed"
    if not marker.exists():
        venv.create(directory, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        marker.touch()
    return python


def get_vot_python() -> Path:
    return get_environment_python("vot", "vot-toolkit==0.9.0", "attributee==0.1.9", "numba>=0.60")
