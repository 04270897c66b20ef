"""One logical call: its metadata, its deadline, and whether to try it again. It does no I/O."""

import os
import random
import time
from collections.abc import Iterable
from typing import Any, ClassVar, NoReturn

from grpc import StatusCode

from . import errors
from ._connection import Connection
from ._method import Method

Metadata = Iterable[tuple[str, str | bytes]]

_OF_THE_CALLER = ("authorization", "leadkey-tenant", "leadkey-session")
_NOT_APPLIED = (
    errors.Conflict,
    errors.OverBudget,
    errors.Throttled,
    errors.BackendUnavailable,
    errors.SchemaPending,
    errors.Overloaded,
)
_BROKEN_TRANSPORT = (StatusCode.UNAVAILABLE, StatusCode.INTERNAL, StatusCode.UNKNOWN)
_GAVE_UP = (StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class StubMethod:
    """One method of a stub. A stub makes them all, perhaps once a request, so nothing is looked up until a call."""

    __slots__ = ("_caller", "_declaration")
    _caller: "Identity"
    _declaration: tuple[str, Any, Any, bool]

    def _method(self, streams: bool = False) -> Method:
        return self._caller._connection._describe(*self._declaration, streams)


class Identity:
    """The part of a caller that the blocking and asyncio clients share."""

    _STUB_METHOD: ClassVar[type[StubMethod]]
    _WATCH_METHOD: ClassVar[type[StubMethod]]
    session: str | None
    """From this caller's last write. Give it to a later caller of the same tenant, who then sees that write."""

    def __init__(self, connection: Connection[Any], token: Any, act_for: str | None, session: str | None) -> None:
        self._connection, self._token, self._tenant, self.session = connection, token, act_for, session

    def unary_unary(
        self,
        method: str,
        request_serializer: Any = bytes,
        response_deserializer: Any = None,
        _registered_method: bool = False,
    ) -> Any:
        made = self._STUB_METHOD()
        made._caller, made._declaration = self, (method, request_serializer, response_deserializer, _registered_method)
        return made

    def unary_stream(self, *declaration: Any, **named: Any) -> Any:
        made = self._WATCH_METHOD()
        made._caller, made._declaration = self, self.unary_unary(*declaration, **named)._declaration
        return made

    def _keep_session(self, headers: Iterable[Any] | None) -> None:
        for name, value in headers or ():
            if name == "leadkey-session":
                self.session = value

    def _no_streams(self, method: str, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"{method} streams its requests, and no method of Leadkey does")

    stream_unary = stream_stream = _no_streams


class Call:
    __slots__ = ("_attempts", "_caller", "_deadline", "_key", "_maybe_applied", "_method", "metadata")

    def __init__(
        self, caller: Identity, method: Method, token: str, timeout: float | None, metadata: Metadata | None
    ) -> None:
        self._caller, self._method = caller, method
        self._deadline = time.monotonic() + (caller._connection.timeout if timeout is None else timeout)
        self._attempts, self._maybe_applied = 0, False
        self._key: str | None = None
        token = token.strip()
        bearer = token if token[:7].lower() == "bearer " else "Bearer " + token
        self.metadata: list[tuple[str, str | bytes]] = [_header("authorization", bearer)]
        for name, value in metadata or ():
            if name in _OF_THE_CALLER:
                raise _bad_metadata(name, "belongs to the caller, not to one call: make another caller")
            if name == "idempotency-key":
                self._key = _header(name, value if isinstance(value, str) else value.decode("latin-1"))[1]
            self.metadata.append((name, value))
        if caller._tenant is not None:
            self.metadata.append(_header("leadkey-tenant", caller._tenant))
        if caller.session:
            self.metadata.append(_header("leadkey-session", caller.session))
        if method.needs_key and self._key is None:
            self._key = os.urandom(16).hex()
            self.metadata.append(("idempotency-key", self._key))

    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def pause_after(self, failure: Any) -> float:
        """The seconds to wait before the next attempt. Raises the call's error where there is to be none."""
        self._attempts += 1
        trailers = failure.trailing_metadata() or ()
        self._caller._keep_session(trailers)
        message = failure.details() or ""
        if failure.code() is StatusCode.DEADLINE_EXCEEDED:
            message = f"{message}: no answer from {self._caller._connection.address}"
        error = errors._from_call(failure.code(), message, trailers)
        error.idempotency_key = self._key
        unanswered = not error.reason and error.code() is not StatusCode.UNIMPLEMENTED
        self._maybe_applied |= self._method.writes and (unanswered or isinstance(error, errors.OutcomeUnknown))
        pause = self._pause(error)
        if pause is not None and self._attempts < self._caller._connection.attempts and pause < self.time_left():
            return pause
        if not self._maybe_applied or isinstance(error, errors.OutcomeUnknown):
            raise error from failure
        # A later refusal says nothing about an earlier attempt.
        code = error.code() if error.code() in _GAVE_UP else StatusCode.UNKNOWN
        unknown = errors.OutcomeUnknown(code, f"the write may or may not have been applied; it ended with {error}")
        unknown.idempotency_key = self._key
        raise unknown from error

    def _pause(self, error: errors.LeadkeyError) -> float | None:
        in_doubt = isinstance(error, errors.OutcomeUnknown) or is_broken_transport(error)
        if in_doubt and (self._key is not None or not self._method.writes):
            pause = error.retry_after or backoff(self._attempts - 1)
        elif isinstance(error, _NOT_APPLIED) and error.retry_after is not None:
            pause = error.retry_after
        else:
            return None
        return float(pause * random.uniform(1, 1.25))


def is_broken_transport(error: errors.LeadkeyError) -> bool:
    return not error.reason and error.code() in _BROKEN_TRANSPORT


def backoff(earlier_pauses: int) -> float:
    return min(_FIRST_PAUSE * (1 << min(earlier_pauses, 5)), _LONGEST_PAUSE)


def _header(name: str, value: str) -> tuple[str, str]:
    # gRPC's own complaint would quote the value, and would look like a broken transport.
    if not (value.isascii() and value.isprintable()):
        raise _bad_metadata(name, "must be printable ASCII")
    return name, value


def _bad_metadata(name: str, problem: str) -> errors.BadRequest:
    return errors.BadRequest(StatusCode.INVALID_ARGUMENT, f"`{name}` {problem}", metadata={"field": name})
