"""A dynoxide of the test's own, and what one of its tables holds."""

import os
import subprocess
from typing import Any

import botocore.session

Item = dict[str, Any]


class Emulator:
    def __init__(self, table: str) -> None:
        self._table = table
        self._process = subprocess.Popen(
            os.environ["LEADKEY_TEST_EMULATOR"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )
        self.url = self._process.stdout.readline().strip()
        self._client = botocore.session.Session().create_client("dynamodb", endpoint_url=self.url)

    def description(self) -> Item:
        """The table's keys, indexes and settings, without the counts that change with its items."""
        table = self._client.describe_table(TableName=self._table)["Table"]
        for part in [table, *table.get("GlobalSecondaryIndexes", []), *table.get("LocalSecondaryIndexes", [])]:
            for count in ["ItemCount", "TableSizeBytes", "IndexSizeBytes"]:
                part.pop(count, None)
        return table | self._client.describe_time_to_live(TableName=self._table)["TimeToLiveDescription"]

    def items(self) -> dict[str, Item]:
        """Every item in DynamoDB JSON, by its key."""
        pages = self._client.get_paginator("scan").paginate(TableName=self._table, ConsistentRead=True)
        names = self._key_names()
        items = [with_sorted_sets(item) for page in pages for item in page["Items"]]
        return {" / ".join(item[name]["S"] for name in names): item for item in items}

    def restore(self, items: dict[str, Item]) -> None:
        now, names = self.items(), self._key_names()
        for key in now.keys() - items.keys():
            self._client.delete_item(TableName=self._table, Key={name: now[key][name] for name in names})
        for key, item in items.items():
            if now.get(key) != item:
                self._client.put_item(TableName=self._table, Item=item)

    def _key_names(self) -> list[str]:
        key = self._client.describe_table(TableName=self._table)["Table"]["KeySchema"]
        return [part["AttributeName"] for part in key]

    def close(self) -> None:
        self._client.close()
        self._process.communicate()


def with_sorted_sets(value: Any) -> Any:
    """A set has no order, so two that hold the same members must compare equal."""
    if isinstance(value, list):
        return [with_sorted_sets(element) for element in value]
    if isinstance(value, dict):
        return {name: sorted(it) if name in ("SS", "NS", "BS") else with_sorted_sets(it) for name, it in value.items()}
    return value
