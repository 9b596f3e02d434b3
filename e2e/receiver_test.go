package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/notify"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

const notifyToken = "t0ken-in-the-url"

// chat receives notifications, and counts heartbeats.
type chat struct {
	t      testing.TB
	url    string
	broken atomic.Bool
	beats  atomic.Int64

	mu       sync.Mutex
	messages []notify.Message
}

func startChat(t testing.TB) *chat {
	c := &chat{t: t}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	c.url = server.URL + "/" + notifyToken
	return c
}

func (c *chat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var m notify.Message
	switch {
	case c.broken.Load():
		w.WriteHeader(http.StatusGone)
	case r.Method == http.MethodGet:
		c.beats.Add(1)
	case r.Header.Get("Content-Type") != "application/json" || json.NewDecoder(r.Body).Decode(&m) != nil:
		w.WriteHeader(http.StatusBadRequest)
	default:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.messages = append(c.messages, m)
	}
}

func (c *chat) option(after string) string { return block("notify "+c.url, "after "+after) }

func (c *chat) all() []notify.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.messages)
}

// told returns the texts of the messages that gave a kind of problem a state.
func (c *chat) told(kind problem.Kind, state notify.State) (texts []string) {
	for _, m := range c.all() {
		if slices.ContainsFunc(m.Items, func(item notify.Item) bool { return item.Kind == kind && item.State == state }) {
			texts = append(texts, m.Text)
		}
	}
	return texts
}

func (c *chat) await(kind problem.Kind, state notify.State) string {
	c.t.Helper()
	eventually(c.t, "a message says "+string(state)+" of "+string(kind), func() bool { return len(c.told(kind, state)) > 0 })
	return c.told(kind, state)[0]
}

// startMailServer speaks just enough SMTP. It returns its address, and the mails so far.
func startMailServer(t testing.TB) (address string, mails func() string) {
	address = rig.FreeAddress()
	listener, err := rig.Listen(address)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var (
		mu  sync.Mutex
		all string
	)
	serve := func(conn *textproto.Conn) {
		defer conn.Close()
		for reply := "220 ready"; conn.PrintfLine("%s", reply) == nil; {
			line, err := conn.ReadLine()
			reply = "250 ok"
			switch {
			case err != nil:
				return
			case strings.HasPrefix(line, "QUIT"):
				reply = "221 bye"
			case strings.HasPrefix(line, "DATA"):
				_ = conn.PrintfLine("354 go on")
				mail, _ := conn.ReadDotBytes()
				mu.Lock()
				all += string(mail)
				mu.Unlock()
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(textproto.NewConn(conn))
		}
	}()
	return address, func() string {
		mu.Lock()
		defer mu.Unlock()
		return all
	}
}
