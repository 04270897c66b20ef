"""Two copies of an application's table. The application alone writes one, and shares the other with Leadkey."""

import itertools
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import leadkey
import pytest
from application import Application, Conflict
from emulator import Emulator
from values import Forms, comparable, seconds

# The name of an application's call and its arguments, or the name of a method and its request.
Call = tuple[Any, ...]


@dataclass
class Library:
    command: list[str | Path]
    table: str
    seed: Callable[[Application], None]
    # A phrase of each DECIDE in the draft. What was drafted is the right answer to each, so the draft is served unedited.
    decisions: list[str]
    forms: Forms


class Twins:
    def __init__(self, library: Library, folder: Path, stack: ExitStack) -> None:
        self._forms = library.forms
        self.shared, self.control = (stack.enter_context(closing(Emulator(library.table))) for _ in range(2))
        self.app, self.control_app = (
            stack.enter_context(closing(Application(library.command, emulator.url)))
            for emulator in (self.shared, self.control)
        )
        for app in (self.app, self.control_app):
            app("createTable")
            library.seed(app)
        self._seeded, self._description = self.shared.items(), self.shared.description()
        self.schema = folder / "draft.proto"
        self.schema.write_text(leadkey.draft(library.table, library.decisions, self.shared.url))
        self.leadkey = stack.enter_context(closing(leadkey.Leadkey(self.schema, self.shared.url)))

    def reset(self, writers: Iterable[str]) -> None:
        """`writers` take turns to make the writes to the shared table. Each is "leadkey" or "library"."""
        self._writers = itertools.cycle(writers)
        self.shared.restore(self._seeded)
        self.control.restore(self._seeded)

    def write(self, own: Call, through: Call) -> None:
        """Makes one operation, given in both ways, on both tables. They must then be equal."""
        began = datetime.now(UTC)
        now, new_id = began.isoformat(), str(uuid.uuid4())
        if next(self._writers) == "leadkey":
            written = self.leadkey(*through)
            # The application is given the time and the id that Leadkey chose, so that nothing need be left uncompared.
            new_id = written.get("id", new_id)
            if "updatedAt" in written and not through[0].startswith("Delete"):
                now = written["updatedAt"]
                assert seconds(now) >= int(began.timestamp()), "the update time is an old one"
        else:
            self.app(*own, now=now, id=new_id)
        self.control_app(*own, now=now, id=new_id)
        self.assert_equal()

    def write_by_library(self, *own: Any) -> None:
        """For what only the library can store."""
        self.app(*own)
        self.control_app(*own)

    def conflict(self, own: Call, through: Call) -> None:
        """Both must refuse the operation, and change nothing."""
        with pytest.raises(Conflict):
            self.app(*own)
        with pytest.raises(Conflict):
            self.leadkey(*through)
        self.assert_equal()

    def read(self, own: Call, through: Call) -> Any:
        """Both must read the same item, or the same list in the same order. Gives what Leadkey read."""
        try:
            ours = self.leadkey(*through)
        except leadkey.NotFound:
            ours = None
        if through[0].startswith("List"):
            ours = ours.get("items", [])
        assert comparable(ours, self._forms) == comparable(self.app(*own), self._forms)
        return ours

    def forget(self, key: str, attribute: str) -> None:
        """Makes a seeded item one from before the application had this attribute."""
        older = {name: value for name, value in self._seeded[key].items() if name != attribute}
        for table in (self.shared, self.control):
            table.restore(self._seeded | {key: older})

    def audit(self) -> None:
        leadkey.audit(self.schema, self.shared.url)

    def assert_equal(self) -> None:
        shared, control = self.shared.items(), self.control.items()
        assert shared.keys() == control.keys()
        for key, item in shared.items():
            both = {name: (item.get(name), control[key].get(name)) for name in item | control[key]}
            differences = {name: pair for name, pair in both.items() if pair[0] != pair[1]}
            assert not differences, f"{key}, as (shared, control): {differences}"
        assert self.shared.description() == self._description


def contend(times: int, *writers: Callable[[], object]) -> None:
    """Runs the writers at once, each until it has succeeded so many times."""

    def repeat(write: Callable[[], object]) -> None:
        done = 0
        # A writer loses only to a success of another, so this many attempts are enough.
        for _ in range(times * len(writers)):
            with suppress(Conflict):
                write()
                done += 1
            if done == times:
                return
        raise AssertionError("a write was refused although no other came between")

    with ThreadPoolExecutor(len(writers)) as threads:
        list(threads.map(repeat, writers))
