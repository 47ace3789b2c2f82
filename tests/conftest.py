import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared" / "data"

# Set before JAX is imported, and inherited by subprocesses: tests leave the user's own caches alone.
_scratch = tempfile.TemporaryDirectory(prefix="jaxtrack-tests-")
_cache = Path(os.environ.setdefault("JAXTRACK_TEST_CACHE", _scratch.name))  # workers share their parent's
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(_cache / "compiled")
os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(2**32)  # only with a limit does JAX lock the directory
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
# Most of the tests' time is compilation.
os.environ["XLA_FLAGS"] = (ROOT / "tests" / "xla_flags.txt").read_text().strip()
os.environ["OPENCV_LOG_LEVEL"] = "SILENT"  # as the command sets it, before OpenCV is imported
os.environ["HF_HUB_ETAG_TIMEOUT"] = "300"  # an inherited value above 2**31 ms overflows in the HTTP client
os.environ["TFDS_DATA_DIR"] = f"{_scratch.name}/tfds"

# The worked example is registered as `template`, the way that installing it would do.
_plugin = Path(_scratch.name, "plugins", "example_tracker-1.0.dist-info")
_plugin.mkdir(parents=True)
(_plugin / "METADATA").write_text("Metadata-Version: 2.1\nName: example-tracker\nVersion: 1.0\n")
(_plugin / "entry_points.txt").write_text("[jaxtrack.trackers]\ntemplate = template_tracker:load\n")
_paths = [str(_plugin.parent), str(ROOT / "docs" / "example_tracker")]
sys.path[:0] = _paths
os.environ["PYTHONPATH"] = os.pathsep.join(_paths)

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the benchmark data in ../shared/data, which is not part of the project")
    return SHARED


@pytest.fixture(scope="session")
def unpack_benchmark(shared):
    """Return a function that unpacks parts of the benchmark data, such as "otb/Deer", and returns their root."""
    directory = _cache / "real"

    def unpack(*parts):
        with FileLock(_cache / "unpacking"):
            if missing := [part for part in parts if not (directory / part).exists()]:
                subprocess.run([sys.executable, shared / "unpack", directory, *missing], check=True)
        return directory

    return unpack


@pytest.fixture(scope="session")
def synthetic_data(tmp_path_factory):
    """Four short sequences on disk. Tests must not change them."""
    from jaxtrack.datasets.synthetic import write_synthetic_dataset

    directory = tmp_path_factory.mktemp("data") / "generated"
    write_synthetic_dataset(directory, 4, seed=1, frame_count=30)
    return directory


@pytest.fixture
def unoptimized_compilation(monkeypatch):
    """For tests that compile much and compute little, here and in subprocesses."""
    import jax

    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


class Command:
    """The command line, in this process."""

    def __init__(self, capture):
        self._capture = capture

    def _call(self, arguments):
        from jaxtrack.cli import main

        self._capture.readouterr()
        return main([str(argument) for argument in arguments]), *self._capture.readouterr()

    def __call__(self, *arguments):
        status, stdout, stderr = self._call(arguments)
        assert status == 0, stderr
        return stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def error(self, *arguments):
        status, stdout, stderr = self._call(arguments)
        assert (status, stdout, stderr.count("\n")) == (2, "", 1), stderr
        return stderr


@pytest.fixture
def cli(capfd):
    return Command(capfd)
