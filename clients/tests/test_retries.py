"""What is sent again, and what the caller is told."""

import pytest
from driver import method_of
from scripted import hang, refuse, reply
from shop_calls import COMPARE, GET, LIST, ORDER, RESTOCK, SEARCH

NOT_APPLIED = [
    ("ABORTED", "CONFLICT"),
    ("RESOURCE_EXHAUSTED", "OVER_BUDGET"),
    ("RESOURCE_EXHAUSTED", "THROTTLED"),
    ("UNAVAILABLE", "BACKEND_UNAVAILABLE"),
    ("UNAVAILABLE", "SCHEMA_PENDING"),
    ("UNAVAILABLE", "OVERLOADED"),
]
IN_DOUBT = {
    "unavailable": refuse("UNAVAILABLE"),
    "internal": refuse("INTERNAL"),
    "outcome-unknown": refuse("UNKNOWN", "OUTCOME_UNKNOWN"),
    "outcome-unknown-with-a-delay": refuse("UNKNOWN", "OUTCOME_UNKNOWN", retry_ms=1),
    "another-domain": refuse("UNAVAILABLE", "OVERLOADED", retry_ms=1, domain="proxy"),
}


@pytest.mark.parametrize(("code", "reason"), NOT_APPLIED)
def test_a_refusal_is_retried_only_when_it_says_when(client, server, code, reason):
    server.answers = [refuse(code, reason, retry_ms=0), reply(), refuse(code, reason)]
    assert "response" in client.call(RESTOCK)
    assert client.call(GET).reason == reason
    assert server.sent("idempotency-key") == [None] * 3


def test_other_reasons_are_never_retried(client, server):
    server.answers = [refuse("ABORTED", "STALE_ETAG", retry_ms=1)]
    assert client.call(ORDER).reason == "STALE_ETAG"
    assert len(server.requests) == 1


@pytest.mark.parametrize("reason", ["OVERLOADED", "SCHEMA_PENDING"])
def test_attempts_share_one_deadline_and_wait_as_told(client, server, reason):
    server.answers = [refuse("UNAVAILABLE", reason, retry_ms=400), reply()]
    assert "response" in client.call(GET, timeout_ms=9000)
    # gRPC rounds a timeout up as it sends it.
    assert server.seconds_left[1] < 8.7


def test_a_wait_past_the_deadline_is_left_to_the_caller(client, server):
    server.answers = [refuse("RESOURCE_EXHAUSTED", "OVER_BUDGET", retry_ms=3_600_500, budget="tenant.daily")]
    error = client.call(ORDER)
    assert (error.code, error.reason, error.budget) == ("8", "OVER_BUDGET", "tenant.daily")
    assert (error.retry_after_ms, len(server.requests)) == ("3600500", 1)


@pytest.mark.parametrize("reason", ["OVERLOADED", "SCHEMA_PENDING"])
def test_attempts_are_bounded(client, server, reason):
    server.answers = [refuse("UNAVAILABLE", reason, retry_ms=1)]
    assert (client.call(RESTOCK).reason, len(server.requests)) == (reason, 5)
    client.must("connect", address=server.address, attempts=1)
    client.must("caller", token="t")
    assert (client.call(RESTOCK).reason, len(server.requests)) == (reason, 6)


@pytest.mark.parametrize("doubt", IN_DOUBT)
def test_a_write_in_doubt_is_resent_only_with_its_key(client, server, doubt):
    server.answers = [IN_DOUBT[doubt], reply()] * 2 + [IN_DOUBT[doubt]]
    assert "response" in client.call(ORDER)
    assert "response" in client.call(RESTOCK, key="mine")
    error = client.call(RESTOCK)
    assert (error.code, error.reason) == ("2", "OUTCOME_UNKNOWN")
    made, *rest = server.sent("idempotency-key")
    assert made
    assert rest == [made, "mine", "mine", None]


@pytest.mark.parametrize("read", [GET, LIST, COMPARE, SEARCH], ids=method_of)
def test_a_read_is_resent_after_a_broken_transport(client, server, read):
    server.answers = [refuse("UNAVAILABLE"), reply()]
    assert "response" in client.call(read)
    assert server.sent("idempotency-key") == [None, None]


@pytest.mark.parametrize(
    "later", [refuse("UNAVAILABLE", "OVERLOADED", retry_ms=1), refuse("FAILED_PRECONDITION", "OUT_OF_STOCK")]
)
def test_a_later_refusal_does_not_settle_an_attempt_in_doubt(client, server, later):
    server.answers = [refuse("UNAVAILABLE"), later]
    error = client.call(ORDER)
    assert (error.code, error.reason, error.retry_after_ms) == ("2", "OUTCOME_UNKNOWN", "")
    assert set(server.sent("idempotency-key")) == {error.key}


def test_an_unknown_method_applied_nothing(client, server):
    server.answers = [refuse("UNIMPLEMENTED")]
    error = client.call(ORDER)
    assert (error.code, error.reason, len(server.requests)) == ("12", "", 1)


def test_a_deadline_leaves_a_write_in_doubt_but_not_a_read(client, server):
    server.answers = [hang]
    client.must("connect", address=server.address, timeout_ms=200)
    client.must("caller", token="t")
    read, search, write = client.call(GET), client.call(SEARCH), client.call(ORDER)
    assert (read.code, read.reason) == (search.code, search.reason) == ("4", "")
    assert (write.code, write.reason) == ("4", "OUTCOME_UNKNOWN")


@pytest.mark.parametrize(
    "answer", [hang, refuse("UNAVAILABLE", "OVERLOADED", retry_ms=500_000)], ids=["in-flight", "pausing"]
)
def test_cancelling_ends_a_call(client, server, answer):
    if client.name.startswith("python"):
        pytest.skip("a blocking call cannot be cancelled")
    server.answers = [answer]
    assert client.call(ORDER, timeout_ms=900_000, cancel_ms=300).code == "1"
    assert len(server.requests) <= 1


def test_the_session_of_a_write_in_doubt_is_kept(client, server):
    server.answers = [refuse("UNKNOWN", "OUTCOME_UNKNOWN", session="s1"), reply()]
    client.call(RESTOCK)
    client.call(GET)
    assert server.sent("leadkey-session") == [None, "s1"]
