"""Joins this process to the others of a cluster job, through `jax.distributed`."""

import ipaddress
import os
import socket

import jax

from jaxtrack.errors import InputError

_HEARTBEAT_TIMEOUT_SECONDS = 30


def is_only_process_on_host() -> bool:
    """Return True if Slurm or Open MPI started one process on each host."""
    environment = os.environ
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in environment:
        return environment["OMPI_COMM_WORLD_LOCAL_SIZE"] == "1"
    host_count = environment.get("SLURM_STEP_NUM_NODES") or environment.get("SLURM_NNODES")
    return environment.get("SLURM_NTASKS") == (host_count or "1")


def select_bind_address(coordinator: str | None) -> str | None:
    """Return where process 0 listens: only on the coordinator's address, or None for JAX's default of all interfaces.

    Debian maps a host's own name to 127.0.1.1, which other hosts cannot reach. A name other than "localhost" that
    resolves to loopback therefore says nothing about the interface, and gives None.
    """
    if coordinator is None or "JAX_COORDINATOR_BIND_ADDRESS" in os.environ:
        return None
    host = coordinator.rpartition(":")[0].strip("[]")
    address = ipaddress.ip_address(socket.getaddrinfo(host, None)[0][4][0])
    return None if address.is_loopback and host not in ("localhost", str(address)) else coordinator


def join_cluster(coordinator: str | None, process_count: int | None, process_index: int | None) -> None:
    """Initialize `jax.distributed`. JAX detects the arguments that are None from the cluster's environment.

    Raises:
        InputError: An argument is invalid, or is missing and cannot be detected.
    """
    # JAX gives each process one GPU under Slurm and Open MPI, unless it gets a list. An empty list selects all.
    uses_all_devices = is_only_process_on_host() and "JAX_LOCAL_DEVICE_IDS" not in os.environ
    try:
        jax.distributed.initialize(
            coordinator,
            process_count,
            process_index,
            local_device_ids=[] if uses_all_devices else None,
            coordinator_bind_address=None if process_index else select_bind_address(coordinator),
            heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT_SECONDS,
        )
    except (ValueError, TypeError, socket.gaierror) as error:
        raise InputError(f"cannot join the other processes: {error}") from None
