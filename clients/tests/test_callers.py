"""What a caller sends and reads back."""

import pytest
from google.rpc import error_details_pb2
from scripted import reply
from shop.v1 import shop_pb2
from shop_calls import GET, LIST, RESTOCK


@pytest.mark.parametrize("given", ["secret", "Bearer secret", "secret\r\n"])
def test_a_token_is_taken_bare_as_a_header_or_as_read_from_a_file(client, server, given):
    client.must("caller", token=given)
    client.call(GET, header="cache-control", value="no-cache")
    assert (server.sent("authorization"), server.sent("cache-control")) == (["Bearer secret"], ["no-cache"])


def test_a_token_function_is_asked_at_each_call(client, server, tmp_path):
    file = tmp_path / "token"
    client.must("caller", token_file=file)
    assert client.call(RESTOCK).thrown
    for text in ("old", "new"):
        file.write_text(text)
        client.call(GET)
    assert server.sent("authorization") == ["Bearer old", "Bearer new"]


@pytest.mark.parametrize("header", ["authorization", "leadkey-tenant", "leadkey-session"])
def test_one_call_cannot_change_whose_session_it_is(client, server, header):
    error = client.call(RESTOCK, header=header, value="other")
    assert (error.reason, error.field, server.requests) == ("BAD_REQUEST", header, [])


@pytest.mark.parametrize("text", ["secret\nx", "secreté"])
def test_text_that_cannot_be_a_header_is_refused_unquoted(client, server, text):
    errors = {"idempotency-key": client.call(RESTOCK, key=text)}
    for part, header in {"token": "authorization", "tenant": "leadkey-tenant", "session": "leadkey-session"}.items():
        client.must("caller", **{"token": "t", part: text})
        errors[header] = client.call(RESTOCK)
    for header, error in errors.items():
        assert (error.reason, error.field) == ("BAD_REQUEST", header), error
        assert "secret" not in error.message
    assert server.requests == []


def test_a_request_that_cannot_be_encoded_is_a_bad_request(client, server):
    if client.name == "java":
        pytest.skip("every Java message can be encoded")
    error = client.call(RESTOCK, unencodable=1)
    assert (error.reason, server.requests) == ("BAD_REQUEST", [])


def test_only_an_empty_token_ends_a_list(client, server):
    pages = [shop_pb2.ListOrdersResponse(next_page_token="p2"), shop_pb2.ListOrdersResponse(orders=[{"order_id": "1"}])]
    server.answers = [reply(page) for page in pages]
    assert client.must("pages", request=LIST).pages == ",".join(page.SerializeToString().hex() for page in pages)
    second = shop_pb2.ListOrdersRequest(customer_id="ada", page_size=2, page_token="p2")
    assert [shop_pb2.ListOrdersRequest.FromString(request) for request in server.requests] == [LIST, second]


def test_a_response_may_pass_four_megabytes(client, server):
    product = shop_pb2.Product(name="x" * 4_200_000)
    server.answers = [reply(product)]
    assert client.call(GET).parse(shop_pb2.Product) == product


def test_the_outcomes_of_a_batch_read_as_errors(client):
    info = error_details_pb2.ErrorInfo(reason="NOT_UNIQUE", domain="leadkey", metadata={"field": "email"})
    error = client.ask("outcome", code=6, info=info.SerializeToString().hex())
    assert (error.code, error.reason, error.field) == ("6", "NOT_UNIQUE", "email")
    assert client.ask("outcome", code=0, info="") == {}


def test_an_outcome_in_doubt_has_the_batchs_key(client):
    info = error_details_pb2.ErrorInfo(reason="OUTCOME_UNKNOWN", domain="leadkey", metadata={"idempotency_key": "k1"})
    error = client.ask("outcome", code=2, info=info.SerializeToString().hex())
    assert (error.reason, error.key) == ("OUTCOME_UNKNOWN", "k1")
