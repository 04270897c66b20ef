// Package leadkeytest runs a private `leadkey dev` for tests.
package leadkeytest

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const patience = time.Minute

// DevServer is a running `leadkey dev`.
type DevServer struct {
	// Address is for leadkey.Config.
	Address string
	process *exec.Cmd
}

// Start runs `leadkey dev` with these arguments on a free port, and returns once it serves. The program is
// $LEADKEY_BIN, else leadkey on PATH. With no arguments it serves the example shop.
func Start(arguments ...string) (*DevServer, error) {
	program := cmp.Or(os.Getenv("LEADKEY_BIN"), "leadkey")
	process := exec.Command(program, append([]string{"dev", "--listen=127.0.0.1:0"}, arguments...)...)
	output, err := process.StdoutPipe()
	if err == nil {
		process.Stderr = process.Stdout
		err = process.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("`leadkey dev` did not start: %w", err)
	}
	defer time.AfterFunc(patience, func() { _ = process.Process.Kill() }).Stop()
	server := &DevServer{process: process}
	var printed strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		printed.WriteString(lines.Text() + "\n")
		if address, is := strings.CutPrefix(lines.Text(), "grpc:"); is {
			server.Address = strings.TrimSpace(address)
		} else if strings.HasPrefix(lines.Text(), "Ready.") {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return server, nil
		}
	}
	server.Close()
	return nil, fmt.Errorf("`leadkey dev` did not start:\n%s", &printed)
}

// Identity is who a token is for.
type Identity struct {
	// Tenant is "acme" and Subject "dev" where left empty.
	Tenant, Subject string
	// Scopes, where nil, are all that the schema names.
	Scopes []string
	// Claims are read as JSON, or else as text.
	Claims map[string]string
}

// Token gives a token that this server accepts.
func (s *DevServer) Token(who Identity) (string, error) {
	arguments := []string{
		"token", "--address=" + s.Address, "--tenant=" + cmp.Or(who.Tenant, "acme"), "--subject=" + cmp.Or(who.Subject, "dev"),
	}
	if who.Scopes != nil && len(who.Scopes) == 0 {
		arguments = append(arguments, "--scope=")
	}
	for _, scope := range who.Scopes {
		arguments = append(arguments, "--scope="+scope)
	}
	for name, value := range who.Claims {
		arguments = append(arguments, "--claim="+name+"="+value)
	}
	printed, err := exec.Command(s.process.Path, arguments...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("`leadkey token` failed: %w\n%s", err, printed)
	}
	return strings.TrimSpace(string(printed)), nil
}

// Close stops the server and waits for it. It suits testing.T.Cleanup.
func (s *DevServer) Close() {
	// Both fail only where it has stopped already.
	_ = s.process.Process.Signal(syscall.SIGTERM)
	_ = s.process.Wait()
}
