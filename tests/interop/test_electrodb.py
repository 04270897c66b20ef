"""Leadkey beside apps/node/tracker.js."""

import application
import seeds
from twins import Library, Twins, contend
from values import members, seconds, seconds_or_milliseconds

LIBRARY = Library(
    application.ELECTRODB,
    "tracker",
    seeds.electrodb,
    decisions=["`created_at` when it creates", "as the VERSION", "Its `when` is drafted"],
    forms={
        "createdat": seconds_or_milliseconds,
        "updatedat": seconds_or_milliseconds,
        "expiresat": seconds,
        "topics": members,
    },
)
KEYS = {"Repository": ["owner", "name"], "Issue": ["owner", "name", "number"], "Invitation": ["email", "code"]}


def get(twins: Twins, entity: str, key: dict) -> dict | None:
    return twins.read(("get", entity.lower(), key), (f"Get{entity}", key))


def patch(entity: str, key: dict, version: int, changes: dict, fields: dict) -> tuple:
    """`changes` is in ElectroDB's terms, and `fields` has the values that result. `None` unsets one."""
    request = {"item": key | fields | {"version": version}, "updateMask": ",".join(fields)}
    return ("patch", entity.lower(), key, version, changes), (f"Update{entity}", request)


def assign(entity: str, key: dict, version: int, fields: dict) -> tuple:
    return patch(entity, key, version, {"set": fields}, fields)


def test_every_stored_item_is_read_alike_and_can_be_written_back(seeded):
    seeded.audit()
    for entity, count in [("Repository", 8), ("Issue", 16), ("Invitation", 8)]:
        items = seeded.leadkey(f"Scan{entity}", {})["items"]
        assert len(items) == count
        for item in items:
            key = {name: int(item[name]) if name == "number" else item[name] for name in KEYS[entity]}
            assert get(seeded, entity, key) == item
            if "version" in item:
                own = ("patch", entity.lower(), key, int(item["version"]), {})
            else:
                own = ("get", entity.lower(), key)
            seeded.write(own, (f"Put{entity}", item))


def test_a_repository(twins):
    # JavaScript lower-cases this last sigma differently from the first.
    key = {"owner": "ΣΩΤΗΡΗΣ", "name": "Mixed-Case"}
    new = key | {"isPrivate": True, "settings": {"defaultBranch": "main", "allowForks": False}}
    create = ("create", "repository", new), ("CreateRepository", new)
    twins.write(*create)
    twins.conflict(*create)
    assert get(twins, "Repository", {"owner": "Σωτηρης", "name": "MIXED-case"})["owner"] == "ΣΩΤΗΡΗΣ"
    other = new | {"name": "Zeta", "isPrivate": False, "stars": 3, "topics": ["b", "a"], "description": "Public"}
    twins.write(("create", "repository", other), ("CreateRepository", other))

    def names() -> list[str]:
        owner = {"owner": "σωτηρης"}
        listed = twins.read(("query", "repository", "byOwner", owner), ("ListRepositoryByOwner", owner))
        return [repository["name"] for repository in listed]

    assert names() == ["Zeta", "Mixed-Case"]
    settings = {"defaultBranch": "trunk", "allowForks": True, "reviewers": ["Ada"]}
    edits = [
        ({"set": {"description": "Now public", "isPrivate": False}}, {"description": "Now public", "isPrivate": False}),
        ({"add": {"topics": ["x", "y"], "stars": 2}}, {"topics": ["x", "y"], "stars": 2}),
        ({"set": {"settings": settings}}, {"settings": settings}),
        ({"set": {"settings": settings | {"reviewers": []}}}, {"settings": settings | {"reviewers": []}}),
        ({"delete": {"topics": ["x", "y"]}}, {"topics": []}),
        ({"set": {"description": "", "stars": 0}}, {"description": "", "stars": 0}),
    ]
    for version, (changes, fields) in enumerate(edits, start=1):
        twins.write(*patch("Repository", key, version, changes, fields))
        twins.conflict(*assign("Repository", key, version, {"stars": 99}))
        assert get(twins, "Repository", key)["version"] == str(version + 1)
    assert names() == ["Mixed-Case", "Zeta"]
    twins.write(("remove", "repository", key), ("DeleteRepository", key | {"version": 7}))
    assert get(twins, "Repository", key) is None


def test_an_issue_moves_between_indexes(twins):
    key = {"owner": "Ada", "name": "Engine", "number": 1843}
    new = key | {"title": "Note G", "status": "Open"}
    twins.write(("create", "issue", new), ("CreateIssue", new))

    def is_listed(index: str, value: str) -> bool:
        by = {index.lower(): value}
        listed = twins.read(("query", "issue", f"by{index}", by), (f"ListIssueBy{index}", by))
        return "1843" in [issue["number"] for issue in listed]

    comments = [{"author": "Ada", "text": "Bernoulli"}, {"author": "grace", "text": ""}]
    steps = [
        (assign("Issue", key, 1, {"assignee": "CharlesB", "status": "Open", "labels": ["bug"]}), True, True),
        (assign("Issue", key, 2, {"status": "Closed"}), True, False),
        (patch("Issue", key, 3, {"append": {"comments": comments}}, {"comments": comments}), True, False),
        (assign("Issue", key, 4, {"labels": [], "comments": [], "assignee": "Luigi"}), False, False),
        (assign("Issue", key, 5, {"status": "Open"}), False, True),
    ]
    for step, is_assigned, is_open in steps:
        twins.write(*step)
        twins.conflict(*step)
        assert get(twins, "Issue", key)["title"] == "Note G"
        assert (is_listed("Assignee", "charlesb"), is_listed("Owner", "ADA")) == (is_assigned, is_open)
    project = {"owner": "ADA", "name": "engine"}
    listed = twins.read(("query", "issue", "primary", project), ("ListIssueByOwnerAndName", project))
    assert [issue["number"] for issue in listed] == ["1", "20", "1843"]


def test_an_invitation_has_a_ttl(twins):
    key = {"email": "New@Example.com", "code": "AbC1"}
    new = key | {"invitedBy": "Ada"}
    twins.write(
        ("create", "invitation", new | {"expiresAt": seeds.EXPIRY}),
        ("CreateInvitation", new | {"expiresAt": "2040-01-01T00:00:00Z"}),
    )
    assert get(twins, "Invitation", key)["expiresAt"] == "2040-01-01T00:00:00Z"
    twins.write(("remove", "invitation", key), ("DeleteInvitation", key))


def test_an_unassigned_issue_gets_the_key_of_electrodbs_create_where_its_remove_leaves_none(seeded):
    key = {"owner": "Ada", "name": "Engine", "number": 1}
    own, through = patch("Issue", key, 1, {"remove": ["assignee"]}, {"assignee": None})
    seeded.control_app(*own, now=seeded.leadkey(*through)["updatedAt"])
    stored = "$tracker#owner_ada#name_engine / $project#issue_1#number_000001"
    ours, theirs = seeded.shared.items()[stored], seeded.control.items()[stored]
    assert ours == theirs | {"gsi2pk": {"S": "$tracker#assignee_"}}
    assert "gsi2pk" not in theirs
    assert ours["gsi2pk"] in [item.get("gsi2pk") for item in seeded.control.items().values()]


def test_no_update_is_lost_when_both_read_and_write_at_once(seeded):
    key = {"owner": "grace", "name": "flowMatic"}

    def by_library():
        read = seeded.app("get", "repository", key)
        seeded.app("patch", "repository", key, read["version"], {"set": {"stars": read["stars"] + 1}})

    def by_leadkey():
        read = seeded.leadkey("GetRepository", key)
        seeded.leadkey("PutRepository", read | {"stars": int(read["stars"]) + 1})

    contend(10, by_library, by_leadkey)
    assert get(seeded, "Repository", key)["stars"] == str(77 + 20)
