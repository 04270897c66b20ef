"""What a failed call raises: a `LeadkeyError`, of the subclass that its reason names."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_BY_REASON: dict[str, type["LeadkeyError"]] = {}


class LeadkeyError(grpc.RpcError):
    """A failed call. A write in doubt is always `OutcomeUnknown`."""

    REASON: ClassVar[str] = ""

    def __init_subclass__(cls, reason: str | None = None) -> None:
        if reason:
            cls.REASON = reason
            _BY_REASON[reason] = cls

    def __init__(
        self,
        code: grpc.StatusCode,
        message: str,
        reason: str | None = None,
        metadata: Mapping[str, str] | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, message)
        self._code, self._message = code, message
        self.reason = self.REASON if reason is None else reason
        """The permanent name of the refusal; empty where Leadkey gave no answer."""
        self.metadata = dict(metadata or {})
        self.field = self.metadata.get("field")
        """The request field at fault."""
        self.budget = self.metadata.get("budget")
        """The budget that ran out."""
        self.retry_after = retry_after
        """The seconds that Leadkey asked the caller to wait."""
        self.idempotency_key = self.metadata.get("idempotency_key")
        """The call's key. Sending the same request with it again applies the write at most once."""

    def code(self) -> grpc.StatusCode:
        return self._code

    def details(self) -> str:
        return self._message

    def __str__(self) -> str:
        return f"{self.reason or self._code.name}: {self._message}"


class BadToken(LeadkeyError, reason="BAD_TOKEN"): ...


class NotAllowed(LeadkeyError, reason="NOT_ALLOWED"): ...


class BadRequest(LeadkeyError, reason="BAD_REQUEST"): ...


class BadPageToken(LeadkeyError, reason="BAD_PAGE_TOKEN"): ...


class BadResumeToken(LeadkeyError, reason="BAD_RESUME_TOKEN"): ...


class ChangesGone(LeadkeyError, reason="CHANGES_GONE"):
    """The watch cannot go on: start a new one, and list the items again."""


class Resume(LeadkeyError, reason="RESUME"): ...


class IdempotencyKeyReused(LeadkeyError, reason="IDEMPOTENCY_KEY_REUSED"): ...


class NotFound(LeadkeyError, reason="NOT_FOUND"): ...


class AlreadyExists(LeadkeyError, reason="ALREADY_EXISTS"): ...


class NotUnique(LeadkeyError, reason="NOT_UNIQUE"): ...


class ConditionFailed(LeadkeyError, reason="CONDITION_FAILED"):
    """`reason` is the pattern's own `error`, such as OUT_OF_STOCK, where it has one."""


class StaleEtag(LeadkeyError, reason="STALE_ETAG"): ...


class Conflict(LeadkeyError, reason="CONFLICT"): ...


class OverBudget(LeadkeyError, reason="OVER_BUDGET"): ...


class Throttled(LeadkeyError, reason="THROTTLED"): ...


class BackendUnavailable(LeadkeyError, reason="BACKEND_UNAVAILABLE"): ...


class SchemaPending(LeadkeyError, reason="SCHEMA_PENDING"): ...


class Overloaded(LeadkeyError, reason="OVERLOADED"): ...


class OutcomeUnknown(LeadkeyError, reason="OUTCOME_UNKNOWN"):
    """The write may have been applied, or may be yet."""


class BadStoredItem(LeadkeyError, reason="BAD_STORED_ITEM"): ...


def from_status(status: status_pb2.Status) -> LeadkeyError | None:
    """The error in one outcome of a batch, or None where that write succeeded."""
    if status.code == 0:
        return None
    code = _CODES.get(status.code, grpc.StatusCode.UNKNOWN)
    info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    for detail in status.details:
        _ = detail.Unpack(info) or detail.Unpack(retry)
    if info.domain != "leadkey":
        return LeadkeyError(code, status.message)
    is_condition = code is grpc.StatusCode.FAILED_PRECONDITION
    kind = ConditionFailed if is_condition else _BY_REASON.get(info.reason, LeadkeyError)
    delay = retry.retry_delay.ToNanoseconds() / 1e9 if retry.HasField("retry_delay") else None
    return kind(code, status.message, info.reason, info.metadata, delay)


def _from_call(code: grpc.StatusCode, message: str, trailers: Iterable[Any]) -> LeadkeyError:
    details = next((value for name, value in trailers if name == "grpc-status-details-bin"), b"")
    try:
        return from_status(status_pb2.Status.FromString(details)) or LeadkeyError(code, message)
    except DecodeError:
        return LeadkeyError(code, message)
