package leadkey

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Reason is the permanent name of a refusal. Test for one with errors.Is(err, leadkey.NotFound), and for a pattern's
// own with errors.Is(err, leadkey.Reason("OUT_OF_STOCK")).
type Reason string

func (r Reason) Error() string { return string(r) }

// The reasons that Leadkey itself gives.
const (
	BadToken             Reason = "BAD_TOKEN"
	NotAllowed           Reason = "NOT_ALLOWED"
	BadRequest           Reason = "BAD_REQUEST"
	BadPageToken         Reason = "BAD_PAGE_TOKEN"
	BadResumeToken       Reason = "BAD_RESUME_TOKEN"
	ChangesGone          Reason = "CHANGES_GONE"
	Resume               Reason = "RESUME"
	IdempotencyKeyReused Reason = "IDEMPOTENCY_KEY_REUSED"
	NotFound             Reason = "NOT_FOUND"
	AlreadyExists        Reason = "ALREADY_EXISTS"
	NotUnique            Reason = "NOT_UNIQUE"
	ConditionFailed      Reason = "CONDITION_FAILED" // In errors.Is, also any pattern's own reason.
	StaleEtag            Reason = "STALE_ETAG"
	Conflict             Reason = "CONFLICT"
	OverBudget           Reason = "OVER_BUDGET"
	Throttled            Reason = "THROTTLED"
	BackendUnavailable   Reason = "BACKEND_UNAVAILABLE"
	SchemaPending        Reason = "SCHEMA_PENDING"
	Overloaded           Reason = "OVERLOADED"
	OutcomeUnknown       Reason = "OUTCOME_UNKNOWN"
	BadStoredItem        Reason = "BAD_STORED_ITEM"
)

// Error is a failed call. A write in doubt always has the reason OutcomeUnknown.
type Error struct {
	Code codes.Code
	// Reason is empty where Leadkey gave no answer.
	Reason  Reason
	Message string
	// Field is the request field at fault.
	Field string
	// Budget is the budget that ran out.
	Budget   string
	Metadata map[string]string
	// RetryAfter is how long Leadkey asked the caller to wait; zero where it did not ask.
	RetryAfter time.Duration
	// IdempotencyKey is the call's. Sending the same request with it again applies the write at most once.
	IdempotencyKey string
	// Last is how the last attempt of an OutcomeUnknown ended. It is not unwrapped, so that errors.Is cannot take a
	// write in doubt for one that was refused.
	Last *Error

	status *status.Status
}

func (e *Error) Error() string { return cmp.Or(string(e.Reason), e.Code.String()) + ": " + e.Message }

// Is matches a Reason, context.DeadlineExceeded and context.Canceled.
func (e *Error) Is(target error) bool {
	switch target {
	case context.DeadlineExceeded:
		return e.Code == codes.DeadlineExceeded
	case context.Canceled:
		return e.Code == codes.Canceled
	case ConditionFailed:
		return e.Code == codes.FailedPrecondition && e.Reason != ""
	default:
		return target == e.Reason
	}
}

// GRPCStatus lets status.Code and status.FromError read the error.
func (e *Error) GRPCStatus() *status.Status {
	if e.status != nil {
		return e.status
	}
	return status.New(e.Code, e.Message)
}

// FromStatus gives the *Error in one outcome of a batch, or nil where that write succeeded.
func FromStatus(outcome *statuspb.Status) error {
	if outcome.GetCode() == int32(codes.OK) {
		return nil
	}
	return fromStatus(status.FromProto(outcome))
}

func fromStatus(failed *status.Status) *Error {
	failure := &Error{Code: failed.Code(), Message: failed.Message(), status: failed}
	var info *errdetails.ErrorInfo
	var retry *errdetails.RetryInfo
	for _, detail := range failed.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			info = detail
		case *errdetails.RetryInfo:
			retry = detail
		}
	}
	if info.GetDomain() != "leadkey" {
		return failure
	}
	failure.Reason, failure.Metadata = Reason(info.GetReason()), info.GetMetadata()
	failure.Field, failure.Budget = failure.Metadata["field"], failure.Metadata["budget"]
	failure.IdempotencyKey = failure.Metadata["idempotency_key"]
	if delay := retry.GetRetryDelay(); delay != nil {
		failure.RetryAfter = max(delay.AsDuration(), time.Nanosecond)
	}
	return failure
}
