"""Each test file names its LIBRARY. Each test that writes runs once for each order of writers. See .ci/interop."""

from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("twins", "leadkey")

from twins import Twins

ORDERS = [["leadkey"], ["leadkey", "library"], ["library", "leadkey"]]


@pytest.fixture(scope="module")
def started(request, tmp_path_factory):
    with ExitStack() as stack:
        yield Twins(request.module.LIBRARY, tmp_path_factory.mktemp("draft"), stack)


@pytest.fixture(params=ORDERS, ids="-".join)
def twins(request, started):
    started.reset(request.param)
    return started


@pytest.fixture
def seeded(started):
    """With the application's own items, and every write made by Leadkey."""
    started.reset(["leadkey"])
    return started
