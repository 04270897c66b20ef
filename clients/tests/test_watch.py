"""Iterating a watch, and resuming it."""

import signal
import socket
import threading
import time

import grpc
import pytest
from driver import method_of
from scripted import hang, refuse, stream
from shop.v1 import shop_pb2
from shop_calls import RESTOCK
from sidecar import token

WATCH, ONCE = shop_pb2.WatchProductsRequest(), shop_pb2.WatchOnceRequest()
RESUME = refuse("UNAVAILABLE", "RESUME", retry_ms=1)
TIMEOUT_MS = 1000


@pytest.fixture(autouse=True)
def unwatch(client):
    yield
    client.must("unwatch")


def watch(client, request=WATCH, **options):
    return client.ask("watch", method=method_of(request), request=request, **options)


def response(client):
    return client.ask("next").parse(shop_pb2.ProductChange)


def change(client):
    """The next response that is not a bookmark."""
    while not (found := response(client)).HasField("after"):
        pass
    return found


def after(event, answer):
    """grpc.aio drops the headers of a stream that ends at once, and to its caller that one was never live."""
    return lambda context: event.wait(60) and answer(context)


def tokens_sent(server):
    return [shop_pb2.WatchProductsRequest.FromString(request).resume_token for request in server.requests]


def test_a_watch_goes_on_through_a_reload_a_drain_and_a_crash(client, sidecar):
    tenant = sidecar.new_tenant(stock=0)
    client.must("caller", token=token(tenant))
    assert watch(client) == {}

    def crash():
        sidecar.kill()
        sidecar.start()

    interruptions = [crash, lambda: sidecar.process.send_signal(signal.SIGHUP), sidecar.restart, crash]
    for number, interrupt in enumerate(interruptions):
        interrupt()
        sidecar.stock_call("Restock", RESTOCK, tenant)
        found = change(client)
        assert (found.before.stock, found.after.stock) == (5 * number, 5 * number + 5)

    client.must("unwatch")
    sidecar.stock_call("Restock", RESTOCK, tenant)
    assert watch(client, shop_pb2.WatchProductsRequest(resume_token=found.resume_token)) == {}
    assert change(client).after.stock == 25


def test_a_refused_watch_has_its_reason(client, sidecar):
    client.must("caller", token=token("acme"))
    refusal = watch(client, shop_pb2.WatchProductsRequest(resume_token="damaged"))
    assert (refusal.code, refusal.reason, refusal.field) == ("3", "BAD_RESUME_TOKEN", "resume_token")


def test_each_opening_has_the_latest_resume_token(client, server):
    live = threading.Event()
    server.answers = [
        refuse("UNAVAILABLE", "OVERLOADED", retry_ms=1),
        refuse("UNAVAILABLE", "SCHEMA_PENDING", retry_ms=1),
        stream("header", then=after(live, refuse("UNAVAILABLE"))),
        stream("again", "one", "two", then=RESUME),
        *[refuse("UNAVAILABLE", "BACKEND_UNAVAILABLE", retry_ms=1)] * 6,
        stream("two", "three", then=refuse("OUT_OF_RANGE", "CHANGES_GONE")),
    ]
    assert watch(client) == {}
    live.set()
    assert [response(client).resume_token for _ in range(3)] == ["one", "two", "three"]
    assert client.ask("next").reason == "CHANGES_GONE"
    assert tokens_sent(server) == ["", "", "", "header", *["two"] * 7]


def test_an_expired_token_is_asked_for_again_once(client, server, tmp_path):
    expired, file = refuse("UNAUTHENTICATED", "BAD_TOKEN"), tmp_path / "token"

    def renew(context):
        file.write_text("new")
        expired(context)

    file.write_text("old")
    client.must("caller", token_file=file)
    server.answers = [stream("a", "b", then=renew), stream("b", "c", then=expired), expired]
    assert watch(client) == {}
    assert [response(client).resume_token for _ in range(2)] == ["b", "c"]
    assert client.ask("next").reason == "BAD_TOKEN"
    assert server.sent("authorization") == ["Bearer old", "Bearer new", "Bearer new"]


def test_a_watch_that_cannot_be_resumed_is_never_started_afresh(client, server):
    server.answers = [stream("a", "b", then=RESUME)]
    assert watch(client, ONCE) == {}
    assert response(client).resume_token == "b"
    assert client.ask("next").reason == "RESUME"
    assert len(server.requests) == 1


def be_impatient(client, server):
    """Gives the client a short timeout, none of which goes on connecting."""
    client.must("connect", address=server.address, timeout_ms=TIMEOUT_MS)
    client.must("caller", token="t")
    assert "response" in client.call(RESTOCK, timeout_ms=60_000)
    server.requests.clear()


def test_a_pause_that_would_pass_the_clients_timeout_ends_the_opening(client, server):
    be_impatient(client, server)
    server.answers = [refuse("UNAVAILABLE", "OVERLOADED", retry_ms=ms) for ms in (1, TIMEOUT_MS)]
    assert watch(client).reason == "OVERLOADED"
    assert len(server.requests) == 2


@pytest.mark.parametrize("refusals", [0, 1])
def test_an_opening_with_no_headers_is_cancelled_at_the_clients_timeout(client, server, refusals):
    cancelled = threading.Event()

    def stall(context):
        context.add_callback(cancelled.set)
        cancelled.wait(20)
        context.abort(grpc.StatusCode.ABORTED, "the client was still waiting")

    be_impatient(client, server)
    server.answers = [*[refuse("UNAVAILABLE", "OVERLOADED", retry_ms=1)] * refusals, stall]
    error = watch(client)
    assert (error.code, error.reason) == ("4", "")
    assert cancelled.wait(10)
    assert len(server.requests) == refusals + 1


def test_the_clients_timeout_bounds_an_opening_whose_handshake_stalls(client):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        client.must("connect", address=f"127.0.0.1:{frozen.getsockname()[1]}", timeout_ms=300)
        client.must("caller", token="t")
        assert watch(client).code == "4"


def test_only_a_deadline_bounds_a_watch_that_has_opened(client, server):
    def late(context):
        time.sleep(1.2 * TIMEOUT_MS / 1000)
        RESUME(context)

    be_impatient(client, server)
    server.answers = [stream("a", then=late), stream("a", "b", then=hang)]
    assert watch(client, timeout_ms=6000) == {}
    assert response(client).resume_token == "b"
    assert server.seconds_left[-1] < 5.9


def test_a_busy_caller_does_not_make_an_opening_late(client, server):
    if client.name not in ("asyncio", "java"):
        pytest.skip("making a watch and waiting for it are one step")
    be_impatient(client, server)
    used = threading.Event()
    server.answers = [stream("a", then=after(used, RESUME)), stream("a", "b", then=hang)]
    assert watch(client, idle_ms=TIMEOUT_MS + 200) == {}
    used.set()
    assert response(client).resume_token == "b"


def test_leaving_a_watch_ends_its_call(client, server):
    waiting, ended = threading.Event(), threading.Event()

    def wait_for_the_end(context):
        context.add_callback(ended.set)
        waiting.set()
        hang(context)

    server.answers = [stream("a", "b", then=wait_for_the_end)]
    assert watch(client) == {}
    response(client)
    # A call that is cancelled sooner is dropped before the server gets that far.
    assert waiting.wait(30)
    client.must("unwatch")
    assert ended.wait(30)
    assert len(server.requests) == 1
