"""A forum on PynamoDB: threads and polls in one table, told apart by a discriminator and locked by a version."""

import base64
import json
import sys
import traceback
from datetime import datetime
from typing import Any

from pynamodb.attributes import (
    BinaryAttribute,
    BooleanAttribute,
    DiscriminatorAttribute,
    JSONAttribute,
    ListAttribute,
    MapAttribute,
    NumberAttribute,
    NumberSetAttribute,
    TTLAttribute,
    UnicodeAttribute,
    UnicodeSetAttribute,
    UTCDateTimeAttribute,
    VersionAttribute,
)
from pynamodb.exceptions import PynamoDBException
from pynamodb.indexes import AllProjection, GlobalSecondaryIndex, LocalSecondaryIndex
from pynamodb.models import Model

Json = dict[str, Any]


class ByAuthor(GlobalSecondaryIndex):
    class Meta:
        index_name = "by_author"
        projection = AllProjection()
        read_capacity_units = 2
        write_capacity_units = 1

    author = UnicodeAttribute(hash_key=True)
    posted_at = UTCDateTimeAttribute(range_key=True)


class ByViews(LocalSecondaryIndex):
    class Meta:
        index_name = "by_views"
        projection = AllProjection()

    forum_name = UnicodeAttribute(hash_key=True)
    views = NumberAttribute(range_key=True)


class Moderation(MapAttribute):
    moderator = UnicodeAttribute()
    locked = BooleanAttribute(default=False)
    reason = UnicodeAttribute(null=True)


class Choice(MapAttribute):
    label = UnicodeAttribute()
    votes = NumberAttribute(default=0)


class Post(Model):
    class Meta:
        table_name = "forum"
        host = sys.argv[1]
        read_capacity_units = 5
        write_capacity_units = 5

    forum_name = UnicodeAttribute(hash_key=True)
    subject = UnicodeAttribute(range_key=True)
    cls = DiscriminatorAttribute()
    author = UnicodeAttribute()
    posted_at = UTCDateTimeAttribute()
    views = NumberAttribute(default=0)
    expires = TTLAttribute(null=True)
    version = VersionAttribute()
    by_author = ByAuthor()
    by_views = ByViews()


class Thread(Post, discriminator="Thread"):
    body = UnicodeAttribute(default="")
    answered = BooleanAttribute(default=False)
    rating = NumberAttribute(null=True, attr_name="Rating")
    tags = UnicodeSetAttribute(null=True)
    notes = ListAttribute(of=UnicodeAttribute, default=list)
    moderation = Moderation(null=True)
    client = JSONAttribute(null=True)
    icon = BinaryAttribute(null=True, legacy_encoding=False)


class Poll(Post, discriminator="Poll"):
    choices = ListAttribute(of=Choice)
    voter_ids = NumberSetAttribute(null=True)


MODELS = {"Thread": Thread, "Poll": Poll}

# What turns a value of JSON into the one that its attribute takes.
PARSERS = {
    "posted_at": datetime.fromisoformat,
    "expires": datetime.fromisoformat,
    "tags": set,
    "voter_ids": set,
    "icon": base64.b64decode,
    "moderation": lambda fields: Moderation(**fields),
    "choices": lambda choices: [Choice(**fields) for fields in choices],
}


def parsed(fields: Json) -> Json:
    return {name: PARSERS[name](v) if name in PARSERS and v is not None else v for name, v in fields.items()}


def as_json(value: object) -> object:
    match value:
        case Model() | MapAttribute():
            return {name: getattr(value, name) for name in value.get_attributes() if name != "cls"}
        case datetime():
            return value.isoformat()
        case set():
            return sorted(value)
        case bytes():
            return base64.b64encode(value).decode()
    raise TypeError(f"{value!r} has no JSON")


def create(model: str, fields: Json) -> Post:
    post = MODELS[model](**parsed(fields))
    post.save()
    return post


def get(key: list[str]) -> Post | None:
    try:
        return Post.get(*key)
    except Post.DoesNotExist:
        return None


def held(key: list[str], version: int | None) -> Post:
    """The post, as held by a caller who read it at that version."""
    post = Post.get(*key)
    post.attribute_values["version"] = version
    return post


def save(key: list[str], version: int | None, changes: Json) -> Post:
    post = held(key, version)
    for name, value in parsed(changes).items():
        setattr(post, name, value)
    post.save()
    return post


def update(key: list[str], version: int, changes: Json) -> Post:
    post = held(key, version)
    values = [(getattr(type(post), name), value) for name, value in parsed(changes).items()]
    post.update(actions=[attribute.remove() if value is None else attribute.set(value) for attribute, value in values])
    return post


def set_none(key: list[str], names: list[str]) -> None:
    """Unlike `remove` and `save`, this leaves each attribute there as NULL."""
    post = Post.get(*key)
    post.update(actions=[getattr(type(post), name).set(None) for name in names])


def delete(key: list[str], version: int) -> None:
    held(key, version).delete()


CALLS = {
    "createTable": lambda: Post.create_table(wait=True),
    "create": create,
    "get": get,
    "save": save,
    "update": update,
    "setNone": set_none,
    "delete": delete,
    "byAuthor": lambda model, author: list(MODELS[model].by_author.query(author)),
    "byViews": lambda model, forum_name: list(MODELS[model].by_views.query(forum_name)),
}

for line in sys.stdin:
    request = json.loads(line)
    try:
        reply = {"value": CALLS[request["call"]](*request["args"])}
    except PynamoDBException as error:
        conflict = error.cause_response_code == "ConditionalCheckFailedException"
        reply = {"error": traceback.format_exc(), "conflict": conflict}
    print(json.dumps(reply, default=as_json), flush=True)
