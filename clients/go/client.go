// Package leadkey calls a Leadkey sidecar through stock gRPC stubs.
package leadkey

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

// Config says where and how to connect. Its zero value suits a sidecar on loopback.
type Config struct {
	// Address is HOST:PORT or unix:PATH. The default is $LEADKEY_ADDRESS, else 127.0.0.1:7070.
	Address string
	// TLS is needed to reach another machine, unless Plaintext is set.
	TLS *tls.Config
	// Plaintext allows tokens to cross the network in the clear.
	Plaintext bool
	// Timeout covers all the attempts of a call whose context has no deadline. The default is 10 seconds.
	Timeout time.Duration
	// Attempts is the most times that one call is sent. The default is 5.
	Attempts int
	// DialOptions are applied last.
	DialOptions []grpc.DialOption
}

// Client is a connection to Leadkey, for all of a process's callers and goroutines.
type Client struct {
	conn     *grpc.ClientConn
	timeout  time.Duration
	attempts int
}

var local = regexp.MustCompile(`^(unix:.+|(localhost|127(\.\d+){3}|\[::1\]):\d+)$`)

// NewClient checks the configuration. The first call makes the connection.
func NewClient(config Config) (*Client, error) {
	address := cmp.Or(config.Address, os.Getenv("LEADKEY_ADDRESS"), "127.0.0.1:7070")
	security := insecure.NewCredentials()
	if config.TLS != nil {
		security = credentials.NewTLS(config.TLS)
	} else if !config.Plaintext && !local.MatchString(address) {
		return nil, fmt.Errorf(
			"leadkey: %s is not a loopback HOST:PORT or unix:PATH: set TLS, or Plaintext to send tokens in the clear", address)
	}
	if config.Timeout < 0 || config.Attempts < 0 {
		return nil, errors.New("leadkey: Timeout and Attempts must be above zero")
	}
	// A sidecar is back in moments, and gRPC's own pauses grow to two minutes.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, time.Second
	conn, err := grpc.NewClient(address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		// The sidecar bounds its pages, which can pass gRPC's 4 MB.
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		// A retry policy from DNS would resend writes.
		grpc.WithDisableServiceConfig(),
		// Without pings, a watch would wait for ever on a peer that has vanished.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: 20 * time.Second}),
	}, config.DialOptions...)...)
	if err != nil {
		return nil, fmt.Errorf("leadkey: %w", err)
	}
	return &Client{conn, cmp.Or(config.Timeout, 10*time.Second), cmp.Or(config.Attempts, 5)}, nil
}

// Conn is the stock connection, for health checks and reflection.
func (c *Client) Conn() *grpc.ClientConn { return c.conn }

// Close ends the connection and the calls on it.
func (c *Client) Close() error { return c.conn.Close() }
