"""The real `leadkey`: a draft of a table's schema, and `dev` serving it from the same emulator."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from application import Conflict

BINARY = os.environ["LEADKEY_TEST_BINARY"]


class NotFound(Exception):
    pass


def run(*arguments: str | Path, endpoint: str, schema: Path | None = None) -> str:
    """Runs a command on the emulator's tables, with no configuration file."""
    environment = os.environ | {"AWS_ENDPOINT_URL": endpoint, "LEADKEY_BACKEND__KIND": "dynamodb"}
    if schema:
        environment["LEADKEY_SCHEMA__FILES"] = json.dumps([str(schema)])
    done = subprocess.run([BINARY, *arguments], env=environment, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def draft(table: str, decisions: list[str], endpoint: str) -> str:
    """What `import` drafts. It must ask for the decisions that have these phrases, and for no other."""
    command = ["import", "--table", table, "--shared", "--json", "--read-units-per-second", "unlimited"]
    drafted = json.loads(run(*command, endpoint=endpoint))
    asked = drafted["decisions"]
    assert [question for question in asked if not any(phrase in question for phrase in decisions)] == []
    assert [phrase for phrase in decisions if not any(phrase in question for question in asked)] == []
    return drafted["schema"]


def audit(schema: Path, endpoint: str) -> None:
    run("audit", "--read-units-per-second", "unlimited", endpoint=endpoint, schema=schema)


class Leadkey:
    def __init__(self, schema: Path, endpoint: str) -> None:
        command = [BINARY, "dev", schema, "--endpoint", endpoint, "--listen", "127.0.0.1:0"]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8")
        for line in self._process.stdout:
            if line.startswith("grpc:"):
                self._address = line.split()[1]
            elif line.startswith("Ready."):
                return
        raise AssertionError("`leadkey dev` did not start")

    def __call__(self, method: str, request: dict[str, Any]) -> dict[str, Any]:
        command = [BINARY, "call", "--address", self._address, method, json.dumps(request)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        if done.returncode == 0:
            return json.loads(done.stdout)
        if re.search("STALE_ETAG|ALREADY_EXISTS", done.stderr):
            raise Conflict(done.stderr)
        raise (NotFound if "NOT_FOUND" in done.stderr else AssertionError)(done.stderr)

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate()
