"""Leadkey beside the enhanced client of apps/java."""

import application
import pytest
import seeds
from twins import Library, Twins, contend
from values import day, members, seconds

LIBRARY = Library(
    application.ENHANCED,
    "customers",
    seeds.enhanced,
    # `next_call` stays text: LocalDateTime leaves out seconds that are 0, which no `time_format` does.
    decisions=["`next_call` holds times", "`updated_at` on every write", "as the VERSION"],
    forms=dict.fromkeys(["registeredat", "updatedat", "nextcall", "expiresat"], seconds)
    | {"birthday": day, "roles": members},
)
KEY = {"accountId": "Umbrella", "customerId": "C-7"}
SEEDED = {"accountId": "Acme", "customerId": "C-1111"}


def get(twins: Twins, key: dict) -> dict | None:
    return twins.read(("get", list(key.values())), ("GetCustomersItem", key))


def edit(call: str, version: int, fields: dict, in_protobuf: dict) -> tuple:
    """`call` is `put` or `update`. `in_protobuf` has those of the fields whose JSON differs there."""
    request = {"item": KEY | fields | in_protobuf | {"version": version}, "updateMask": ",".join(fields)}
    return (call, list(KEY.values()), version, fields), ("UpdateCustomersItem", request)


def test_every_stored_item_is_read_alike_and_can_be_written_back(seeded):
    seeded.audit()
    items = seeded.leadkey("ScanCustomersItem", {})["items"]
    assert len(items) == 12
    for item in items:
        key = {name: item[name] for name in KEY}
        assert get(seeded, key) == item
        seeded.write(("put", list(key.values()), int(item["version"]), {}), ("PutCustomersItem", item))


@pytest.mark.parametrize("call", ["put", "update"])
def test_a_customer(twins, call):
    new = KEY | {"custName": "Ann", "tier": "PRO", "registeredAt": "2027-01-02T03:04:05Z", "balance": "0"}
    new |= {"active": False, "note": "", "phones": [], "quotas": {}}
    create = ("create", new), ("CreateCustomersItem", new)
    twins.write(*create)
    twins.conflict(*create)
    edits = [
        ({"note": "VIP", "active": True, "balance": "1234567890123456789.01", "email": "Ann@example.com"}, {}),
        ({"phones": ["555-0100"], "quotas": {"seats": 0, "a.b": 2}, "roles": ["b", "a"]}, {}),
        ({"address": {"street": "1 High St", "city": ""}, "registeredAt": "2027-01-02T03:04:05.120Z"}, {}),
        (
            {"birthday": "1990-02-03", "nextCall": "2027-05-06T07:08:09", "expiresAt": seeds.EXPIRY},
            {
                "birthday": {"year": 1990, "month": 2, "day": 3},
                "expiresAt": "2040-01-01T00:00:00Z",
            },
        ),
        ({"nextCall": "2027-05-06T07:08"}, {}),
        ({"tier": "ENTERPRISE", "registeredAt": "2027-01-02T03:04:05.123456789Z"}, {}),
        ({"note": "", "active": False, "phones": [], "quotas": {}}, {}),
        (dict.fromkeys(["email", "roles", "address", "birthday", "nextCall", "expiresAt"]), {}),
    ]
    for version, (fields, in_protobuf) in enumerate(edits, start=1):
        twins.write(*edit(call, version, fields, in_protobuf))
        twins.conflict(*edit(call, version, {"note": "Late"}, {}))
        assert get(twins, KEY)["version"] == str(version + 1)
        if fields.get("email"):
            email = {"email": fields["email"]}
            assert len(twins.read(("query", "by_email", fields["email"]), ("ListCustomersItemByEmail", email))) == 1
    listed = twins.read(("query", "by_tier", "ENTERPRISE"), ("ListCustomersItemByTier", {"tier": "ENTERPRISE"}))
    assert [customer["customerId"] for customer in listed] == ["C-1074", "C-1222", "C-1370", "C-7"]
    twins.write(("delete", list(KEY.values())), ("DeleteCustomersItem", KEY | {"version": 9}))
    assert get(twins, KEY) is None


def test_a_customer_from_before_there_were_versions_is_locked_too(twins):
    twins.forget(" / ".join(SEEDED.values()), "version")
    read = twins.leadkey("GetCustomersItem", SEEDED)
    put = ("put", list(SEEDED.values()), None, {"note": "Old"}), ("PutCustomersItem", read | {"note": "Old"})
    twins.write(*put)
    twins.conflict(*put)


@pytest.mark.parametrize("never", [-1, 0, -62135596800])
def test_a_ttl_that_stands_for_never_is_live_and_is_kept(seeded, never):
    seeded.write_by_library("update", list(SEEDED.values()), 1, {"expiresAt": never})
    read = seeded.leadkey("GetCustomersItem", SEEDED)
    assert "expiresAt" not in read
    new = SEEDED | {"tier": "PRO", "registeredAt": "2027-01-02T03:04:05Z"}
    seeded.conflict(("create", new), ("CreateCustomersItem", new))
    seeded.write(("put", list(SEEDED.values()), 2, {"note": "Kept"}), ("PutCustomersItem", read | {"note": "Kept"}))


def test_no_update_is_lost_when_both_read_and_write_at_once(seeded):
    def by_library():
        read = seeded.app("get", list(SEEDED.values()))
        seeded.app("update", list(SEEDED.values()), read["version"], {"phones": [*read["phones"], "library"]})

    def by_leadkey():
        read = seeded.leadkey("GetCustomersItem", SEEDED)
        seeded.leadkey("PutCustomersItem", read | {"phones": [*read["phones"], "leadkey"]})

    contend(10, by_library, by_leadkey)
    assert sorted(get(seeded, SEEDED)["phones"]) == ["555-0103"] + ["leadkey"] * 10 + ["library"] * 10
