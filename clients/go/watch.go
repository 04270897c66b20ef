package leadkey

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Watch yields each response of a watch, and stops after an error. Leaving the loop ends the watch. To act once it is
// live and before its first change, call the stub itself, which returns just then.
func Watch[Request, Response any](
	ctx context.Context,
	open func(context.Context, Request, ...grpc.CallOption) (grpc.ServerStreamingClient[Response], error),
	request Request,
	options ...grpc.CallOption,
) iter.Seq2[*Response, error] {
	return func(yield func(*Response, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := open(ctx, request, options...)
		for err == nil {
			var response *Response
			if response, err = stream.Recv(); err == nil && !yield(response, nil) {
				return
			}
		}
		if err != io.EOF {
			yield(nil, err)
		}
	}
}

// watch is one logical stream, over all its openings. The embedded stream is the latest of them.
type watch struct {
	grpc.ClientStream
	ctx     context.Context
	call    call
	desc    *grpc.StreamDesc
	options []grpc.CallOption
	request proto.Message
	// cancel releases the context of the latest opening.
	cancel context.CancelFunc
	// openBy is when to give up, if it has never been open.
	openBy    time.Time
	hasOpened bool
	failures  int
	ended     error
}

func (w *watch) Context() context.Context { return w.ctx }

func (w *watch) SendMsg(request any) error {
	message, is := request.(proto.Message)
	if !is {
		return status.Error(codes.InvalidArgument, "the request is not a protobuf message")
	}
	w.request = proto.Clone(message)
	return checkEncoding(message)
}

// CloseSend is a stub's last step, so the stub returns once the watch is live.
func (w *watch) CloseSend() error {
	for {
		ctx, err := w.call.addMetadata(w.ctx, nil)
		if err != nil {
			return err
		}
		if err = w.openInTime(ctx); err == nil {
			return nil
		}
		if err = w.pauseAfter(err, false); err != nil {
			return err
		}
	}
}

// openInTime cancels a first opening that is late. A deadline on its context would end the whole stream.
func (w *watch) openInTime(ctx context.Context) error {
	ctx, w.cancel = context.WithCancel(ctx)
	if w.hasOpened {
		return w.open(ctx)
	}
	timer := time.AfterFunc(time.Until(w.openBy), w.cancel)
	err := w.open(ctx)
	if !timer.Stop() {
		return status.Error(codes.DeadlineExceeded, "the watch did not open in time")
	}
	return err
}

func (w *watch) open(ctx context.Context) error {
	stream, err := w.call.caller.client.conn.NewStream(ctx, w.desc, w.call.path, w.options...)
	if err != nil {
		return err
	}
	// Where these fail, receiving says why.
	_ = errors.Join(stream.SendMsg(w.request), stream.CloseSend())
	headers, _ := stream.Header()
	if headers == nil {
		return stream.RecvMsg(w.request.ProtoReflect().New().Interface())
	}
	w.ClientStream, w.hasOpened = stream, true
	for _, token := range headers[resumeHeader] {
		w.reach(token)
	}
	return nil
}

func (w *watch) RecvMsg(response any) error {
	for w.ended == nil {
		err := w.ClientStream.RecvMsg(response)
		if err == nil {
			if change, is := response.(interface{ GetResumeToken() string }); is {
				w.failures = 0
				w.reach(change.GetResumeToken())
			}
			return nil
		}
		if w.ended = w.pauseAfter(err, true); w.ended == nil {
			w.ended = w.CloseSend()
		}
	}
	return w.ended
}

func (w *watch) tokenField() protoreflect.FieldDescriptor {
	return w.request.ProtoReflect().Descriptor().Fields().ByName("resume_token")
}

func (w *watch) reach(token string) {
	if field := w.tokenField(); field != nil {
		w.request.ProtoReflect().Set(field, protoreflect.ValueOfString(token))
	}
}

// pauseAfter waits for the next opening, or gives the watch's error where it is over.
func (w *watch) pauseAfter(err error, wasOpen bool) error {
	w.cancel()
	if err == io.EOF {
		return err
	}
	failure := fromStatus(status.Convert(err))
	pause := failure.RetryAfter
	// After BadToken the caller may have a new token.
	if failure.isBrokenTransport() || wasOpen && failure.Is(BadToken) {
		pause = growingPause(w.failures)
	}
	w.failures++
	pause = withJitter(pause)
	goesOn := w.hasOpened && w.tokenField() != nil || !w.hasOpened && pause < time.Until(w.openBy)
	if deadline, has := w.ctx.Deadline(); pause == 0 || !goesOn || has && pause >= time.Until(deadline) {
		return failure
	}
	select {
	case <-time.After(pause):
		return nil
	case <-w.ctx.Done():
		return fromStatus(status.FromContextError(w.ctx.Err()))
	}
}
