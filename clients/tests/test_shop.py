"""One scenario against the real binary, over TCP and a Unix socket."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import tripwire
from driver import method_of
from shop.v1 import shop_pb2
from shop_calls import GET, LIST, ORDER, RESTOCK
from sidecar import token


@pytest.fixture
def tenant(client, sidecar):
    tenant = sidecar.new_tenant(stock=20)
    client.must("caller", token=token(tenant))
    return tenant


def test_the_token_picks_the_tenant(client, tenant):
    assert client.call(GET).parse(shop_pb2.Product).stock == 20
    client.must("caller", token=token("another"))
    refusal = client.call(GET)
    assert (refusal.code, refusal.reason) == ("5", "NOT_FOUND")
    client.must("caller", token=token("another", "leadkey.act_as"), tenant=tenant)
    assert client.call(GET).parse(shop_pb2.Product).stock == 20


def test_equal_calls_are_separate_orders(client, sidecar, tenant):
    for _ in range(2):
        client.call(ORDER).parse(shop_pb2.PlaceOrderResponse)
    client.must("burst", request=ORDER, count=8)
    assert (len(sidecar.orders(tenant)), sidecar.stock(tenant)) == (10, 10)


def test_a_chosen_key_applies_a_write_once(client, sidecar, tenant):
    for request in (RESTOCK, ORDER):
        first = client.must("call", method=method_of(request), request=request, key="k")
        assert client.call(request, key="k").response == first.response
    assert sidecar.stock(tenant) == 24
    assert client.call(shop_pb2.RestockRequest(sku="A1", quantity=1), key="k").reason == "IDEMPOTENCY_KEY_REUSED"


def test_only_the_writer_and_heirs_of_its_session_bypass_the_cache(client, tenant):
    assert client.call(GET).session == ""
    session = client.call(RESTOCK).session
    read = client.call(GET)
    assert (read.cache, read.parse(shop_pb2.Product).stock) == ("bypass", 25)
    client.must("caller", token=token(tenant))
    assert client.call(GET).cache in ("hit", "miss")
    client.must("caller", token=token(tenant), session=session)
    assert client.call(GET).cache == "bypass"


def test_pages_hold_every_order_once(client, sidecar, tenant):
    client.must("burst", request=ORDER, count=5)
    pages = client.must("pages", request=LIST).pages.split(",")
    pages = [shop_pb2.ListOrdersResponse.FromString(bytes.fromhex(page)).orders for page in pages]
    assert [len(page) for page in pages] == [2, 2, 1]
    assert [order for page in pages for order in page] == sidecar.orders(tenant)


def test_refusals_are_typed(client, tenant):
    sold_out = client.call(
        shop_pb2.PlaceOrderRequest(order={"customer_id": "ada", "lines": [{"sku": "A1", "quantity": 21}]})
    )
    assert (sold_out.code, sold_out.reason) == ("9", "OUT_OF_STOCK")
    assert sold_out.key
    nameless = client.call(shop_pb2.GetProductRequest())
    assert (nameless.code, nameless.reason, nameless.field) == ("3", "BAD_REQUEST", "sku")
    assert client.ask("pages", request=shop_pb2.ListOrdersRequest(customer_id="bob")).reason == "NOT_ALLOWED"
    client.must("caller", token="junk")
    assert client.call(RESTOCK).reason == "BAD_TOKEN"


@pytest.mark.parametrize("moment", [tripwire.REQUEST_SENT, tripwire.BEFORE_RESPONSE, tripwire.WITHIN_RESPONSE])
def test_an_order_is_applied_once_when_the_sidecar_is_killed(client, sidecar, tenant, moment):
    with tripwire.Tripwire(sidecar, moment) as wire:
        client.must("connect", address=wire.address, timeout_ms=60_000)
        client.must("caller", token=token(tenant))
        placed = client.call(ORDER)
    assert sidecar.orders(tenant) == [placed.parse(shop_pb2.PlaceOrderResponse).order]
    assert sidecar.stock(tenant) == 19
    assert placed.session


def test_a_write_with_no_key_is_not_resent_when_the_sidecar_is_killed(client, sidecar, tenant):
    with tripwire.Tripwire(sidecar, tripwire.BEFORE_RESPONSE) as wire:
        client.must("connect", address=wire.address, timeout_ms=60_000)
        client.must("caller", token=token(tenant))
        lost = client.call(RESTOCK)
    assert (lost.code, lost.reason) == ("2", "OUTCOME_UNKNOWN")
    assert sidecar.stock(tenant) == 25


def test_a_write_with_no_key_waits_for_a_sidecar_that_is_starting(client, sidecar, tenant):
    sidecar.kill()
    client.send("call", method="Restock", request=RESTOCK)
    time.sleep(0.1)
    sidecar.start()
    assert client.receive().parse(shop_pb2.Product).stock == 25


def test_no_write_fails_while_the_sidecar_drains_and_restarts(client, sidecar, tenant):
    client.call(GET)
    with ThreadPoolExecutor() as pool:
        restart, restocks = pool.submit(sidecar.restart), 0
        while restocks == 0 or not restart.done():
            restocks += 1
            assert client.call(RESTOCK).parse(shop_pb2.Product).stock == 20 + 5 * restocks
        restart.result()
    sidecar.restart()
    assert client.call(RESTOCK).parse(shop_pb2.Product).stock == 25 + 5 * restocks
