package leadkey

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const firstPause, longestPause = 50 * time.Millisecond, time.Second

var (
	notApplied      = []Reason{Conflict, OverBudget, Throttled, BackendUnavailable, SchemaPending, Overloaded}
	brokenTransport = []codes.Code{codes.Unavailable, codes.Internal, codes.Unknown}
)

// call is one logical call, over all its attempts.
type call struct {
	caller       *Caller
	path         string
	method       method
	key          string
	hasKey       bool
	maybeApplied bool
}

func (c *call) run(ctx context.Context, request, response any, options []grpc.CallOption) error {
	for attempt := 1; ; attempt++ {
		err := c.send(ctx, request, response, options)
		if err == nil {
			return nil
		}
		if message, is := request.(proto.Message); is && status.Code(err) == codes.Internal {
			// gRPC reports this as it does a broken transport.
			if err := checkEncoding(message); err != nil {
				return err
			}
		}
		failure := fromStatus(status.Convert(err))
		unanswered := failure.Reason == "" && failure.Code != codes.Unimplemented
		c.maybeApplied = c.maybeApplied || c.method.writes && (unanswered || failure.Is(OutcomeUnknown))
		pause, isSafe := c.pause(failure, attempt)
		pause = withJitter(pause)
		deadline, _ := ctx.Deadline()
		if !isSafe || attempt >= c.caller.client.attempts || pause >= time.Until(deadline) {
			return c.end(failure)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return c.end(fromStatus(status.FromContextError(ctx.Err())))
		}
	}
}

func (c *call) send(ctx context.Context, request, response any, options []grpc.CallOption) error {
	conn := c.caller.client.conn
	if !c.method.writes {
		return conn.Invoke(ctx, c.path, request, response, options...)
	}
	var headers, trailers metadata.MD
	options = append(slices.Clip(options), grpc.Header(&headers), grpc.Trailer(&trailers))
	err := conn.Invoke(ctx, c.path, request, response, options...)
	c.caller.keepSession(headers)
	c.caller.keepSession(trailers)
	return err
}

// pause says whether another attempt is safe, and how long to wait for it.
func (c *call) pause(failure *Error, attempt int) (time.Duration, bool) {
	if failure.Is(OutcomeUnknown) || failure.isBrokenTransport() {
		return cmp.Or(failure.RetryAfter, growingPause(attempt-1)), c.hasKey || !c.method.writes
	}
	return failure.RetryAfter, failure.RetryAfter > 0 && slices.Contains(notApplied, failure.Reason)
}

func (c *call) end(last *Error) *Error {
	last.IdempotencyKey = c.key
	if !c.maybeApplied || last.Is(OutcomeUnknown) {
		return last
	}
	// A later refusal says nothing about an earlier attempt.
	code := codes.Unknown
	if last.Code == codes.DeadlineExceeded || last.Code == codes.Canceled {
		code = last.Code
	}
	message := "the write may or may not have been applied; it ended with " + last.Error()
	return &Error{Code: code, Reason: OutcomeUnknown, Message: message, IdempotencyKey: c.key, Last: last}
}

func (e *Error) isBrokenTransport() bool {
	return e.Reason == "" && slices.Contains(brokenTransport, e.Code)
}

func growingPause(earlierPauses int) time.Duration {
	return min(firstPause<<min(earlierPauses, 5), longestPause)
}

func withJitter(pause time.Duration) time.Duration {
	return pause + time.Duration(rand.Float64()*float64(pause)/4)
}

func checkEncoding(request proto.Message) error {
	if _, err := proto.Marshal(request); err != nil {
		return &Error{Code: codes.InvalidArgument, Reason: BadRequest, Message: "the request cannot be encoded: " + err.Error()}
	}
	return nil
}
