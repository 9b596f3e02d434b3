package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/atomicfile"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// withStore runs a gateway with no endpoints on the store, within this process,
// so that commands work on a stopped store through the code that serves a running one.
func (c *connection) withStore(use func(*api.Client) error) error {
	location, err := c.location()
	if err != nil {
		return err
	}
	config := gateway.NewConfig(slog.New(slog.DiscardHandler))
	config.Unwatched = true
	config.Keys, err = readKeys(c.keyFile)
	if err != nil {
		return err
	}
	g := gateway.New(location, config.Log)
	defer g.Close()
	if err := g.Offer(config); err != nil {
		return err
	}
	<-g.Tried()

	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: &api.Server{Gateway: g, User: systemUser()}, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // until Close
	defer stopServing(server)
	return use(&api.Client{Base: "http://store/", Transport: &http.Transport{DialContext: listener.dial, ReadBufferSize: 64 << 10}})
}

// stopServing lets an interrupted call record its end before the store closes.
func stopServing(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close()
	}
}

func systemUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}

// connectionString is a URL or keyword=value pairs. Taken for a directory, its password would be shown.
var connectionString = regexp.MustCompile(`://|(^|\s)(host|hostaddr|dbname|user|password|service)\s*=`)

func (c *connection) location() (gateway.Location, error) {
	if connectionString.MatchString(c.store) {
		return gateway.Postgres(strings.TrimSpace(c.store))
	}
	if !badgerstore.Exists(c.store) {
		entries, _ := os.ReadDir(c.store)
		if !c.createsStore {
			return gateway.Location{}, fmt.Errorf("there is no store in %s; the default one is bonafide/ in Caddy's data directory (see: caddy environ)", c.store)
		} else if len(entries) > 1 { // one may be lost+found
			return gateway.Location{}, fmt.Errorf("%s has other files; restore into a new or empty directory", c.store)
		}
	}
	// Opening a store writes to it, and Caddy could not open another user's files afterwards.
	if info, err := badgerstore.Owner(c.store); err == nil && atomicfile.Foreign(info) {
		return gateway.Location{}, fmt.Errorf("%s belongs to another user; run this as that user (sudo -u caddy …), or on a copy", c.store)
	}
	if os.Geteuid() == 0 && inForeignFolder(c.store) {
		return gateway.Location{}, fmt.Errorf("%s would be root's, in another user's folder; run this as that user (sudo -u caddy …), or create the directory first", c.store)
	}
	return gateway.Badger(c.store)
}

// inForeignFolder reports whether a directory has yet to be made, below one that another user owns.
func inForeignFolder(dir string) bool {
	path, _ := filepath.Abs(dir) // an error shows when the store opens
	missing := false
	for {
		info, err := os.Stat(path)
		if err == nil {
			return missing && atomicfile.Foreign(info)
		}
		if path == filepath.Dir(path) {
			return false
		}
		missing = true
		path = filepath.Dir(path)
	}
}

func readKeys(path string) (seal.Keys, error) {
	if path == "" {
		return seal.Keys{}, nil
	}
	lines, err := signature.ReadLines(path)
	if err != nil {
		return seal.Keys{}, fmt.Errorf("--key-file: %w", err)
	}
	var texts []string
	for _, line := range lines {
		trimmed := signature.Trim(line) // NewKeys needs the line as it is
		if trimmed != "" && !strings.HasPrefix(trimmed, "#") {
			texts = append(texts, line)
		}
	}
	return seal.NewKeys(texts...)
}

// pipeListener connects a client to a server in memory, where no other process can reach it.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
