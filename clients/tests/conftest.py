"""Every test runs once for each client. .ci/clients installs them first."""

import tempfile
from pathlib import Path

import pytest
from driver import COMMANDS, Driver
from scripted import Scripted
from sidecar import Sidecar


@pytest.fixture(scope="session", params=COMMANDS)
def client(request):
    with Driver(request.param) as driver:
        yield driver


@pytest.fixture(scope="session")
def sidecars():
    # pytest's own folders are too deep for a socket's path.
    with (
        tempfile.TemporaryDirectory() as one,
        tempfile.TemporaryDirectory() as other,
        Sidecar(Path(one), "tcp") as tcp,
        Sidecar(Path(other), "unix") as unix,
    ):
        yield {"tcp": tcp, "unix": unix}


@pytest.fixture(params=["tcp", "unix"])
def sidecar(request, sidecars, client):
    sidecar = sidecars[request.param]
    client.must("connect", address=sidecar.address, timeout_ms=60_000)
    return sidecar


@pytest.fixture
def server(client):
    server = Scripted()
    client.must("connect", address=server.address)
    client.must("caller", token="t")
    yield server
    server.server.stop(0).wait()
