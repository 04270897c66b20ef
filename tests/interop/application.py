"""Runs one of the applications in apps/.

Each takes its DynamoDB's address as an argument and reads lines of JSON: `{"call", "args", "now", "id"}`. It uses `now`
for its clock and `id` for a random id. It answers `{"value"}`, or `{"error", "conflict"}`, where `conflict` says that a
condition failed.
"""

import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

APPS = Path(__file__).parent / "apps"

ELECTRODB = ["node", APPS / "node/tracker.js"]
AUTHJS = ["node", APPS / "node/auth.js"]
PYNAMODB = [sys.executable, APPS / "python/forum.py"]
ENHANCED = [
    "java",
    "-XX:TieredStopAtLevel=1",
    "-cp",
    f"{APPS}/java/target/classes:{APPS}/java/target/dependency/*",
    "crm.Main",
]


class Conflict(Exception):
    """The item has another version, or exists already."""


class Application:
    def __init__(self, command: list[str | Path], endpoint: str) -> None:
        self._process = subprocess.Popen(
            [*command, endpoint], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )

    def __call__(self, call: str, *args: Any, now: str = "2026-06-01T12:00:00.250Z", id: str | None = None) -> Any:
        print(json.dumps({"call": call, "args": args, "now": now, "id": id}), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, f"the application ended during {call}"
        reply = json.loads(line, parse_float=Decimal)
        if "error" in reply:
            raise (Conflict if reply["conflict"] else AssertionError)(reply["error"])
        return reply["value"]

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
