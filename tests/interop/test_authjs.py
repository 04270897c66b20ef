"""Leadkey beside apps/node/auth.js. The adapter keeps no versions."""

import application
import seeds
from twins import Library
from values import seconds

LIBRARY = Library(
    application.AUTHJS,
    "next-auth",
    seeds.authjs,
    # Some users have NULL for an image and others have none, and a schema can say only one of the two.
    decisions=['`other_empty` of "image"'],
    forms={"expires": seconds, "emailverified": seconds},
)
USER = seeds.random_id(1)


def test_every_stored_item_is_read_alike_and_can_be_written_back(seeded):
    seeded.audit()
    for entity, count in [("User", 8), ("Account", 7), ("Session", 8), ("Vt", 8)]:
        items = seeded.leadkey(f"Scan{entity}", {})["items"]
        assert len(items) == count
        for item in items:
            if entity == "User":
                assert seeded.read(("getUser", item["id"]), ("GetUser", {"id": item["id"]})) == item
            seeded.leadkey(f"Put{entity}", item)
    seeded.assert_equal()


def test_a_user(twins):
    # As Auth.js creates one who signs in through a provider, and then one who signs in by email.
    for new in [
        {"email": "Ann@example.com", "name": "Ann", "image": "https://example.com/ann.png", "emailVerified": None},
        {"email": "bo@example.com", "emailVerified": "2027-01-02T03:04:05.000Z"},
    ]:
        twins.write(("createUser", new), ("CreateUser", new))
        key = {"id": twins.app("getUserByEmail", new["email"])["id"]}
        [listed] = twins.leadkey("ListUserByEmail", {"email": new["email"]})["items"]
        assert twins.read(("getUser", key["id"]), ("GetUser", key)) == listed
        for fields in [{"emailVerified": "2027-02-03T04:05:06.700Z", "name": "Renamed"}, {"emailVerified": None}]:
            request = {"item": key | fields, "updateMask": ",".join(fields)}
            twins.write(("updateUser", key | fields), ("UpdateUser", request))
            assert twins.read(("getUser", key["id"]), ("GetUser", key))["name"] == "Renamed"
        twins.write(("deleteUser", key["id"]), ("DeleteUser", key))


def test_an_account(twins):
    name = {"provider": "Okta", "providerAccountId": "00uAbC"}
    key = name | {"userId": USER}
    new = key | {"type": "oidc", "access_token": "a", "token_type": "bearer", "scope": "openid", "id_token": "i"}
    twins.write(
        ("linkAccount", new | {"expires_at": seeds.EXPIRY}),
        ("CreateAccount", new | {"expires_at": "2040-01-01T00:00:00Z"}),
    )
    assert twins.app("getUserByAccount", name)["id"] == USER
    assert twins.leadkey("GetAccount", key)["expiresAt"] == "2040-01-01T00:00:00Z"
    twins.write(("unlinkAccount", name), ("DeleteAccount", key))
    assert twins.app("getUserByAccount", name) is None


def test_a_session_expires_at_a_fraction_of_a_second(twins):
    key = {"userId": USER, "sessionToken": seeds.random_id(999)}

    def assert_both_read(expires: str) -> None:
        assert twins.app("getSessionAndUser", key["sessionToken"])["session"] == key | {"expires": expires}
        assert seconds(twins.leadkey("GetSession", key)["expires"]) == seconds(expires)

    new = key | {"expires": "2040-03-01T10:00:00.123Z"}
    twins.write(("createSession", new), ("CreateSession", new))
    assert_both_read(new["expires"])
    for expires in ["2040-04-01T10:00:00.000Z", "2040-05-01T10:00:00.990Z"]:
        twins.write(
            ("updateSession", {"sessionToken": key["sessionToken"], "expires": expires}),
            ("UpdateSession", {"item": key | {"expires": expires}, "updateMask": "expires"}),
        )
        assert_both_read(expires)
    twins.write(("deleteSession", key["sessionToken"]), ("DeleteSession", key))


def test_a_verification_token_is_used_once(twins):
    key = {"identifier": "Cy@example.com", "token": "9f86d081884c7d65"}
    new = key | {"expires": "2040-03-01T10:00:00.500Z"}
    twins.write(("createVerificationToken", new), ("CreateVt", new))
    assert twins.leadkey("GetVt", key) == new
    twins.write(("useVerificationToken", key), ("DeleteVt", key))
    assert twins.read(("useVerificationToken", key), ("GetVt", key)) is None


def test_a_user_whose_index_keys_the_adapter_left_stale_is_found_under_neither_address(seeded):
    old, new = "Person1@example.com", "moved@example.com"
    seeded.write_by_library("updateUser", {"id": USER, "email": new})
    assert seeded.app("getUserByEmail", old)["email"] == new
    assert seeded.read(("getUser", USER), ("GetUser", {"id": USER}))["email"] == new
    assert seeded.leadkey("ListUserByEmail", {"email": old}) == seeded.leadkey("ListUserByEmail", {"email": new}) == {}


def test_unlike_the_adapter_leadkey_moves_a_users_index_keys_with_the_address(seeded):
    seeded.leadkey("UpdateUser", {"item": {"id": USER, "email": "moved@example.com"}, "updateMask": "email"})
    assert seeded.app("getUserByEmail", "moved@example.com")["id"] == USER
    assert seeded.app("getUserByEmail", "Person1@example.com") is None


def test_an_empty_image_is_kept_where_the_adapters_client_turns_it_into_null(seeded):
    new = {"email": "di@example.com", "image": "", "emailVerified": None}
    made = seeded.leadkey("CreateUser", new)["id"]
    seeded.control_app("createUser", new, id=made)
    ours, theirs = (table.items()[f"USER#{made} / USER#{made}"] for table in (seeded.shared, seeded.control))
    assert (ours.pop("image"), theirs.pop("image")) == ({"S": ""}, {"NULL": True})
    assert ours == theirs
    assert seeded.app("getUser", made) == new | {"id": made}
