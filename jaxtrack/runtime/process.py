"""The resources of this process, and the process-wide setup that only an entry point should do."""

import os
import re
import sys
import time
import warnings
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any

_COMPILE_CACHE_BYTES = 2**30


def get_core_count() -> int:
    return os.process_cpu_count() or 1


def get_device_bytes() -> int | None:
    """Return the memory that JAX may use on one accelerator, or None on a CPU."""
    import jax

    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def get_peak_resident_bytes() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def exit_with_parent() -> None:
    """End this worker when its parent does. It polls, because a killed process cannot stop its workers."""
    parent = os.getppid()

    def poll() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    Thread(target=poll, daemon=True).start()


@cache
def _repair_compile_cache_on_warning() -> None:
    """JAX warns about a truncated cache entry, and never replaces it. Delete it instead, so that it is rewritten."""
    import jax

    show_warning = warnings.showwarning

    def handle_warning(message: Any, *arguments: Any, **keywords: Any) -> None:
        match = re.match(r"Error reading persistent compilation cache entry for '([\w.-]+)'", str(message))
        if not match:
            return show_warning(message, *arguments, **keywords)
        # The warning names only the function, so all its entries are deleted.
        for path in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{match[1]}-*"):
            path.unlink(missing_ok=True)

    warnings.showwarning = handle_warning


def set_up_process() -> None:
    """Store compiled programs in the user's cache directory, unless JAX is configured with another."""
    import cv2
    import jax
    from platformdirs import user_cache_path

    _repair_compile_cache_on_warning()
    cv2.setNumThreads(0)  # the engine already runs one decoder thread per core
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("dawn-jax") / "compiled"))
        jax.config.update("jax_compilation_cache_max_size", _COMPILE_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
