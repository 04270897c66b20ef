package leadkey

import (
	"context"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// PageRequest is the request of a list method.
type PageRequest interface {
	proto.Message
	GetPageToken() string
}

// Page is the response of a list method.
type Page interface{ GetNextPageToken() string }

// Pages yields each page of a list, fetched when it is reached, and stops after an error. A page that reached its cost
// cap can hold no items and still have a successor.
func Pages[Request PageRequest, Response Page](
	ctx context.Context,
	list func(context.Context, Request, ...grpc.CallOption) (Response, error),
	request Request,
	options ...grpc.CallOption,
) iter.Seq2[Response, error] {
	return func(yield func(Response, error) bool) {
		for wanted := request; ; {
			page, err := list(ctx, wanted, options...)
			if !yield(page, err) || err != nil || page.GetNextPageToken() == "" {
				return
			}
			next := request.ProtoReflect().New()
			proto.Merge(next.Interface(), request)
			next.Set(next.Descriptor().Fields().ByName("page_token"), protoreflect.ValueOfString(page.GetNextPageToken()))
			wanted = next.Interface().(Request)
		}
	}
}
