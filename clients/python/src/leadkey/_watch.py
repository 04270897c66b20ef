"""One logical watch: where it has got to, and whether to open it again. It does no I/O."""

import copy
import random
import time
from collections.abc import Iterable
from typing import Any

from grpc import StatusCode

from . import errors
from ._call import Call, Identity, Metadata, backoff, is_broken_transport
from ._method import Method


class Progress:
    def __init__(
        self, caller: Identity, method: Method, request: Any, timeout: float | None, metadata: Metadata | None
    ) -> None:
        self._caller, self.method = caller, method
        self._request, self._metadata = copy.copy(request), list(metadata or ())
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._open_by: float | None = None
        self._can_resume = hasattr(request, "resume_token")
        self._failures = 0
        self.is_open = self._has_opened = False

    def attempt(self, token: str) -> tuple[bytes, float | None, list[tuple[str, str | bytes]]]:
        """The request, timeout and metadata of the next opening."""
        metadata = Call(self._caller, self.method, token, None, self._metadata).metadata
        return self.method.encode(self._request), self._deadline and self._deadline - time.monotonic(), metadata

    def time_to_open(self) -> float | None:
        """The seconds left for the first opening, or None after it. gRPC's own timeout would end the whole stream."""
        if self._has_opened:
            return None
        # An asyncio watch may be entered long after it is made.
        self._open_by = self._open_by or time.monotonic() + self._caller._connection.timeout
        return self._open_by - time.monotonic()

    def too_late(self) -> errors.LeadkeyError:
        message = f"the watch did not open in time: no answer from {self._caller._connection.address}"
        return errors.LeadkeyError(StatusCode.DEADLINE_EXCEEDED, message)

    def hear_headers(self, headers: Iterable[Any] | None) -> None:
        """A refusal has headers too, without a token."""
        for name, value in headers or ():
            if name == "leadkey-resume-token":
                self.is_open = self._has_opened = True
                self._reach(value)

    def _reach(self, token: str) -> None:
        if self._can_resume:
            self._request.resume_token = token

    def hear(self, response: Any) -> None:
        self._failures = 0
        self._reach(response.resume_token)

    def pause_after(self, failure: Any) -> float:
        """The seconds to wait before opening it again. Raises the watch's error where it is over."""
        error = errors._from_call(failure.code(), failure.details() or "", failure.trailing_metadata() or ())
        # The caller's token has expired, and they may have a new one by now.
        needs_token = self.is_open and isinstance(error, errors.BadToken)
        pause = backoff(self._failures) if needs_token or is_broken_transport(error) else error.retry_after
        self._failures, self.is_open = self._failures + 1, False
        if pause is not None:
            pause *= random.uniform(1, 1.25)
            time_to_open = self.time_to_open()
            goes_on = self._can_resume if time_to_open is None else pause < time_to_open
            if goes_on and (self._deadline is None or time.monotonic() + pause < self._deadline):
                return pause
        raise error from failure
