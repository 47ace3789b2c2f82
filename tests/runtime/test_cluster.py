"""Joining a cluster, with mock scheduler variables and loopback addresses."""

import os
import socket
import subprocess
import sys

import pytest

from jaxtrack.runtime.cluster import is_only_process_on_host, select_bind_address

JOIN = """
import jax
from jaxtrack.runtime.cluster import join_cluster
join_cluster(None, None, None)
print(jax.config.values["jax_cuda_visible_devices"])
"""


@pytest.mark.parametrize(
    ("host_count", "extra", "expected"),
    [(2, {}, ["all", "all"]), (1, {}, ["0", "1"]), (2, {"JAX_LOCAL_DEVICE_IDS": "2,3"}, ["2,3", "2,3"])],
)
def test_slurm_process_gets_all_gpus_only_if_it_is_alone_on_its_host(host_count, extra, expected):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    job = {"SLURM_JOB_ID": 1, "SLURM_STEP_NODELIST": "localhost", "SLURM_NTASKS": 2, "SLURM_STEP_NUM_NODES": host_count}
    job |= {"JAX_COORDINATOR_PORT": port, "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}", **extra}

    def start(index):
        variables = job | {"SLURM_PROCID": index, "SLURM_LOCALID": index if host_count == 1 else 0}
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        return subprocess.Popen([sys.executable, "-c", JOIN], env=environment, stdout=subprocess.PIPE, text=True)

    with start(0) as first, start(1) as second:
        assert [process.communicate(timeout=100)[0].strip() for process in (first, second)] == expected


@pytest.mark.parametrize(("local_size", "expected"), [("1", True), ("8", False)])
def test_open_mpi_process_is_alone_if_its_local_size_is_one(monkeypatch, local_size, expected):
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", local_size)
    assert is_only_process_on_host() == expected


@pytest.mark.parametrize(
    ("coordinator", "resolved", "binds_to_it"),
    [
        ("node0:7000", "127.0.1.1", False),
        ("node0:7000", "192.0.2.7", True),
        ("localhost:7000", "127.0.0.1", True),
        ("127.0.0.1:7000", "127.0.0.1", True),
        ("[::1]:7000", "::1", True),
    ],
)
def test_coordinator_never_listens_only_on_a_loopback_alias(monkeypatch, coordinator, resolved, binds_to_it):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (resolved, 0))])
    assert select_bind_address(coordinator) == (coordinator if binds_to_it else None)
