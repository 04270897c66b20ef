"""Leadkey beside apps/python/forum.py."""

import application
import pytest
import seeds
from leadkey import NotFound
from twins import Library, Twins, contend
from values import members, seconds

LIBRARY = Library(
    application.PYNAMODB,
    "forum",
    seeds.pynamodb,
    decisions=["as the VERSION"],
    forms={"postedat": seconds, "expires": seconds, "tags": members, "voterids": members},
)
KEY = {"forum_name": "F#", "subject": "Re: #1 | Why?"}
POST = KEY | {"author": "Niklaus", "posted_at": "2027-01-02T03:04:05Z"}


def get(twins: Twins, model: str, key: dict) -> dict | None:
    return twins.read(("get", list(key.values())), (f"Get{model}", key))


def edit(call: str, model: str, version: int, fields: dict) -> tuple:
    """`call` is PynamoDB's `save`, which replaces the item, or its `update`."""
    mask = ",".join(name.replace("_ids", "Ids").replace("_at", "At") for name in fields)
    # The draft holds an exact decimal as text.
    decimals = {"rating": str(fields["rating"])} if fields.get("rating") else {}
    request = {"item": KEY | fields | decimals | {"version": version}, "updateMask": mask}
    return (call, list(KEY.values()), version, fields), (f"Update{model}", request)


def delete(model: str, version: int) -> tuple:
    return ("delete", list(KEY.values()), version), (f"Delete{model}", KEY | {"version": version})


def test_every_stored_item_is_read_alike_and_can_be_written_back(seeded):
    seeded.audit()
    for model, count in [("Thread", 9), ("Poll", 5)]:
        items = seeded.leadkey(f"Scan{model}", {})["items"]
        assert len(items) == count
        for item in items:
            key = {"forum_name": item["forumName"], "subject": item["subject"]}
            assert get(seeded, model, key) == item
            seeded.write(("save", list(key.values()), int(item["version"]), {}), (f"Put{model}", item))


@pytest.mark.parametrize("call", ["save", "update"])
def test_a_thread(twins, call):
    create = ("create", "Thread", POST), ("CreateThread", POST)
    twins.write(*create)
    twins.conflict(*create)
    edits = [
        {"body": "Because.", "answered": True, "views": 7, "tags": ["b", "a"], "notes": ["seen"], "icon": "AAEC"},
        {"moderation": {"moderator": "Ada", "locked": False}, "expires": "2040-01-01T00:00:00Z"},
        {"moderation": {"moderator": "Ada", "locked": True, "reason": "Heated"}},
        {"author": "Tony", "rating": 4.25, "posted_at": "2027-01-02T03:04:05.678900Z"},
        {"body": "", "answered": False, "views": 0, "tags": [], "notes": []},
        {"moderation": None, "expires": None, "icon": None, "rating": None},
    ]
    for version, fields in enumerate(edits, start=1):
        twins.write(*edit(call, "Thread", version, fields))
        twins.conflict(*edit(call, "Thread", version, {"views": 99}))
        assert get(twins, "Thread", KEY)["version"] == str(version + 1)
    assert len(twins.read(("byAuthor", "Thread", "Tony"), ("ListThreadByAuthor", {"author": "Tony"}))) == 1
    twins.conflict(*delete("Thread", 6))
    twins.write(*delete("Thread", 7))
    assert get(twins, "Thread", KEY) is None


def test_a_poll_is_no_thread(twins):
    new = POST | {"choices": [{"label": "Yes", "votes": 0}], "views": 3}
    twins.write(("create", "Poll", new), ("CreatePoll", new))
    with pytest.raises(NotFound):
        twins.leadkey("GetThread", KEY)
    twins.conflict(("create", "Thread", POST), ("CreateThread", POST))
    choices = [{"label": "Yes", "votes": 2}, {"label": "", "votes": 0}]
    for version, fields in enumerate([{"choices": choices, "voter_ids": [12, 5]}, {"choices": []}], start=1):
        twins.write(*edit("update", "Poll", version, fields))
        assert sorted(get(twins, "Poll", KEY)["voterIds"]) == ["12", "5"]


def test_a_null_reads_as_unset_and_outlasts_other_changes(twins):
    twins.write(("create", "Thread", POST), ("CreateThread", POST))
    twins.write_by_library("setNone", list(KEY.values()), ["rating", "tags", "moderation", "client", "icon", "expires"])
    assert get(twins, "Thread", KEY)["version"] == "2"
    twins.write(*edit("update", "Thread", 2, {"views": 1}))
    twins.write(*edit("update", "Thread", 3, {"tags": ["a"], "expires": "2040-01-01T00:00:00Z"}))


def test_json_text_differs_only_in_its_spaces_and_escapes(seeded):
    client = {"agent": "Ω", "flags": [True, None], "ratio": 0.5, "retries": 3}
    seeded.leadkey("CreateThread", POST | {"client": client})
    seeded.control_app("create", "Thread", POST | {"client": client})
    ours, theirs = (table.items()[" / ".join(KEY.values())] for table in (seeded.shared, seeded.control))
    assert ours.pop("client") == {"S": '{"agent":"Ω","flags":[true,null],"ratio":0.5,"retries":3}'}
    assert theirs.pop("client") == {"S": '{"agent": "\\u03a9", "flags": [true, null], "ratio": 0.5, "retries": 3}'}
    assert ours == theirs
    assert get(seeded, "Thread", KEY)["client"] == seeded.app("get", list(KEY.values()))["client"] == client


def test_a_thread_from_before_there_were_versions_is_locked_too(twins):
    key = {"forum_name": "Amazon DynamoDB", "subject": "Question 3: why?"}
    twins.forget(" / ".join(key.values()), "version")
    read = twins.leadkey("GetThread", key)
    save = ("save", list(key.values()), None, {"views": 10}), ("PutThread", read | {"views": 10})
    twins.write(*save)
    twins.conflict(*save)


def test_no_update_is_lost_when_both_read_and_write_at_once(seeded):
    key = {"forum_name": "Amazon DynamoDB", "subject": "Question 3: why?"}

    def by_library():
        read = seeded.app("get", list(key.values()))
        seeded.app("save", list(key.values()), read["version"], {"views": read["views"] + 1})

    def by_leadkey():
        read = seeded.leadkey("GetThread", key)
        seeded.leadkey("PutThread", read | {"views": int(read["views"]) + 1})

    contend(10, by_library, by_leadkey)
    assert get(seeded, "Thread", key)["views"] == str(9 + 20)
