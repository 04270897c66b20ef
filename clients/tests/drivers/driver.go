// The Go client's driver. ../driver.py describes the commands.
package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"leadkey"
	"leadkey/leadkeytest"

	shopv1 "example/shop/v1"
)

type command struct{ url.Values }
type answer map[string]any
type send func(context.Context, grpc.ClientConnInterface, ...grpc.CallOption) (proto.Message, error)

var (
	client *leadkey.Client
	caller *leadkey.Caller
	dev    *leadkeytest.DevServer
	// Of the open watch.
	next    func() (*shopv1.ProductChange, error, bool)
	unwatch = func() {}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (c command) number(name string) int {
	value, _ := strconv.Atoi(c.Get(name))
	return value
}

func (c command) millis(name string) time.Duration {
	return time.Duration(c.number(name)) * time.Millisecond
}

func parse[M proto.Message](c command, request M) M {
	return must(request, proto.Unmarshal(must(hex.DecodeString(c.Get("request"))), request))
}

func encode(message proto.Message) string { return hex.EncodeToString(must(proto.Marshal(message))) }

func bind[S any, Q, R proto.Message](
	stub func(grpc.ClientConnInterface) S, method func(S, context.Context, Q, ...grpc.CallOption) (R, error), request Q,
) send {
	return func(ctx context.Context, conn grpc.ClientConnInterface, options ...grpc.CallOption) (proto.Message, error) {
		return method(stub(conn), ctx, request, options...)
	}
}

func (c command) method() send {
	switch c.Get("method") {
	case "GetProduct":
		return bind(shopv1.NewShopClient, shopv1.ShopClient.GetProduct, parse(c, &shopv1.GetProductRequest{}))
	case "ListOrders":
		return bind(shopv1.NewShopClient, shopv1.ShopClient.ListOrders, parse(c, &shopv1.ListOrdersRequest{}))
	case "Compare":
		return bind(shopv1.NewAuditClient, shopv1.AuditClient.Compare, parse(c, &shopv1.CompareRequest{}))
	case "Attach":
		return bind(shopv1.NewAuditClient, shopv1.AuditClient.Attach, parse(c, &shopv1.AttachRequest{}))
	case "FindPhotos":
		return bind(shopv1.NewAuditClient, shopv1.AuditClient.FindPhotos, parse(c, &shopv1.FindPhotosRequest{}))
	case "Restock":
		request := parse(c, &shopv1.RestockRequest{})
		if c.Has("unencodable") {
			request.Sku = "\xff"
		}
		return bind(shopv1.NewShopClient, shopv1.ShopClient.Restock, request)
	default:
		return bind(shopv1.NewShopClient, shopv1.ShopClient.PlaceOrder, parse(c, &shopv1.PlaceOrderRequest{}))
	}
}

func (c command) connect() (err error) {
	if client != nil {
		client.Close()
	}
	config := leadkey.Config{
		Address: c.Get("address"), Timeout: c.millis("timeout_ms"), Attempts: c.number("attempts"), Plaintext: c.Has("plaintext"),
	}
	if c.Has("ca") {
		config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		config.TLS.RootCAs.AppendCertsFromPEM(must(os.ReadFile(c.Get("ca"))))
	}
	client, err = leadkey.NewClient(config)
	return err
}

func (c command) caller() *leadkey.Caller {
	options := []leadkey.CallerOption{leadkey.WithSession(c.Get("session"))}
	if c.Has("tenant") {
		options = append(options, leadkey.ActFor(c.Get("tenant")))
	}
	if c.Has("token") {
		return client.Caller(c.Get("token"), options...)
	}
	return client.CallerFunc(func(context.Context) (string, error) {
		token, err := os.ReadFile(c.Get("token_file"))
		return string(token), err
	}, options...)
}

func (c command) call(ctx context.Context) (answer, error) {
	var headers metadata.MD
	options := []grpc.CallOption{grpc.Header(&headers)}
	if c.Has("key") {
		options = append(options, leadkey.IdempotencyKey(c.Get("key")))
	}
	if c.Has("header") {
		ctx = metadata.AppendToOutgoingContext(ctx, c.Get("header"), c.Get("value"))
	}
	if c.Has("timeout_ms") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.millis("timeout_ms"))
		defer cancel()
		if c.Has("cancel_ms") {
			time.AfterFunc(c.millis("cancel_ms"), cancel)
		}
	}
	response, err := c.method()(ctx, caller, options...)
	if err != nil {
		return nil, err
	}
	return answer{"response": encode(response), "cache": strings.Join(headers["leadkey-cache"], ""), "session": caller.Session()}, nil
}

// watch opens the stream with the stub, to know when it is live, and reads it through leadkey.Watch.
func (c command) watch(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.millis("timeout_ms"), time.Hour))
	unwatch = cancel
	var stream grpc.ServerStreamingClient[shopv1.ProductChange]
	if changes := shopv1.NewChangesClient(caller); c.Get("method") == "WatchOnce" {
		stream, err = changes.WatchOnce(ctx, &shopv1.WatchOnceRequest{})
	} else {
		stream, err = changes.WatchProducts(ctx, parse(c, &shopv1.WatchProductsRequest{}))
	}
	opened := func(context.Context, any, ...grpc.CallOption) (grpc.ServerStreamingClient[shopv1.ProductChange], error) {
		return stream, nil
	}
	next, _ = iter.Pull2(leadkey.Watch(ctx, opened, nil))
	return err
}

func (c command) race(ctx context.Context) answer {
	conn := must(grpc.NewClient(c.Get("address"), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	send, token, count := c.method(), c.Get("token"), c.number("count")
	ours, bearer, isKeyed, isFresh := client.Caller(token), "Bearer "+token, c.Get("method") == "PlaceOrder", c.Has("fresh")
	sides := []func(){
		func() {
			ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, "authorization", bearer), 10*time.Second)
			defer cancel()
			if isKeyed {
				ctx = metadata.AppendToOutgoingContext(ctx, "idempotency-key", rand.Text())
			}
			must(send(ctx, conn))
		},
		func() {
			if isFresh {
				ours = client.Caller(token)
			}
			must(send(ctx, ours))
		},
	}
	var taken [2][]int64
	for range 2 * count {
		for i, side := range sides {
			start := time.Now()
			side()
			taken[i] = append(taken[i], time.Since(start).Nanoseconds())
		}
	}
	median := func(times []int64) int64 { return slices.Sorted(slices.Values(times[count:]))[count/2] }
	return answer{"stock_ns": median(taken[0]), "ours_ns": median(taken[1])}
}

func (c command) obey(ctx context.Context) (_ answer, err error) {
	switch c.Get("op") {
	case "connect":
		err = c.connect()
	case "caller":
		caller = c.caller()
	case "call":
		return c.call(ctx)
	case "pages":
		var pages []string
		for page, err := range leadkey.Pages(ctx, shopv1.NewShopClient(caller).ListOrders, parse(c, &shopv1.ListOrdersRequest{})) {
			if err != nil {
				return nil, err
			}
			pages = append(pages, encode(page))
		}
		return answer{"pages": strings.Join(pages, ",")}, nil
	case "watch":
		err = c.watch(ctx)
	case "next":
		response, err, _ := next()
		return answer{"response": encode(response)}, err
	case "unwatch":
		unwatch()
	case "burst":
		var calls sync.WaitGroup
		failures := make([]error, c.number("count"))
		for i := range failures {
			calls.Go(func() { _, failures[i] = c.method()(ctx, caller) })
		}
		calls.Wait()
		err = errors.Join(failures...)
	case "outcome":
		info := &anypb.Any{TypeUrl: "type.googleapis.com/google.rpc.ErrorInfo", Value: must(hex.DecodeString(c.Get("info")))}
		err = leadkey.FromStatus(&statuspb.Status{Code: int32(c.number("code")), Details: []*anypb.Any{info}})
	case "dev":
		if dev, err = leadkeytest.Start(strings.Split(c.Get("arguments"), "\n")...); err != nil {
			return nil, err
		}
		who := leadkeytest.Identity{Subject: "ada", Scopes: strings.Fields(c.Get("scopes")), Claims: map[string]string{c.Get("claim"): "gold"}}
		return answer{"address": dev.Address, "token": must(dev.Token(who))}, nil
	case "stop":
		dev.Close()
	case "race":
		return c.race(ctx), nil
	}
	return nil, err
}

func main() {
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		result, err := command{must(url.ParseQuery(lines.Text()))}.obey(context.Background())
		if failure, is := errors.AsType[*leadkey.Error](err); is {
			result = answer{
				"code": int(status.Code(err)), "reason": failure.Reason, "message": err,
				"field": failure.Field, "budget": failure.Budget, "key": failure.IdempotencyKey,
			}
			if failure.RetryAfter > 0 {
				result["retry_after_ms"] = failure.RetryAfter.Milliseconds()
			}
		} else if err != nil {
			result = answer{"thrown": err}
		}
		line := url.Values{}
		for name, value := range result {
			line.Set(name, fmt.Sprint(value))
		}
		fmt.Println(line.Encode())
	}
}
