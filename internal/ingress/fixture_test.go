package ingress

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// fixture is a receiver with one endpoint, on the embedded store.
type fixture struct {
	t        testing.TB
	receiver *Receiver
	endpoint *Endpoint
	secret   signature.Secret
	store    *faultyStore
	ledger   *dedup.Ledger
	// app is the rest of the site.
	app delivery.Handler
}

// faultyStore lets a test delay or fail commits.
type faultyStore struct {
	dedup.Store
	beforeCommit func() error
}

func (s *faultyStore) Apply(ctx context.Context, changes ...*dedup.Change) error {
	if s.beforeCommit != nil {
		if err := s.beforeCommit(); err != nil {
			return err
		}
	}
	return s.Store.Apply(ctx, changes...)
}

const inbox, passThrough = "app", dedup.Site

func newFixture(t testing.TB, destination string) *fixture {
	log := slog.New(slog.DiscardHandler)
	store, err := badgerstore.Open(t.Context(), badgerstore.Options{Dir: t.TempDir(), Log: log, MinFreeDisk: func() int64 { return 0 }})
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })

	f := &fixture{t: t, receiver: NewReceiver(monitor.New(log)), store: &faultyStore{Store: store}}
	f.ledger, err = dedup.NewLedger(t.Context(), f.store, seal.Keys{})
	check(t, err)
	_, f.secret = signature.Generate()
	keyring, err := signature.NewKeyring([]signature.Secret{f.secret}, "", signature.Format{}, log)
	check(t, err)
	site := &delivery.Destination{Queue: dedup.Queue{Endpoint: "default", Destination: destination}}
	site.Timeout = 30 * time.Second
	f.endpoint = &Endpoint{
		Name: "default", Sender: sender.Standard, Secrets: keyring, Tolerance: signature.DefaultTolerance, MaxBody: 10 << 20,
		Destinations: []*delivery.Destination{site},
	}
	return f
}

// simulate runs a test on a fake clock.
func simulate(t *testing.T, destination string, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, destination)) })
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// payload returns an event of Bona Fide's that is size bytes long, if size leaves room for its fields.
func payload(size int) []byte {
	const format = `{"id":"evt_1","type":"envelope.completed","createdAt":"2027-01-01T10:00:00.000Z","testMode":false,` +
		`"data":{"envelope":{"id":"env_1","status":"completed","externalId":"customer_1"},"values":{"note":"%s"}}}`
	return fmt.Appendf(nil, format, strings.Repeat("x", max(0, size-len(format)+len("%s"))))
}

// signed returns a request that the sender signed at a given time.
func (f *fixture) signed(id string, at time.Time, body []byte) *http.Request {
	stamp, err := signature.Sign([]signature.Secret{f.secret}, signature.Standard, id, at, body)
	check(f.t, err)
	r := httptest.NewRequest(http.MethodPost, "/hook", bytes.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	stamp.Write(r.Header)
	return r
}

func (f *fixture) event(id string) *http.Request { return f.signed(id, time.Now(), payload(300)) }

func (f *fixture) serve(w http.ResponseWriter, r *http.Request) {
	f.receiver.Serve(&Exchange{
		Endpoint: f.endpoint, Writer: w, Request: r, Original: r.URL, Next: f.app,
		Ledger: func(context.Context) (*dedup.Ledger, func(), error) { return f.ledger, func() {}, nil },
	})
}

// call is a request that is being served.
type call struct {
	*httptest.ResponseRecorder
	done chan struct{}
	// server and sender are the ends of the connection, if the body comes by one.
	server, sender net.Conn
	// cutOff is true once the receiver has set a read deadline.
	cutOff bool
}

// SetReadDeadline is for [http.ResponseController].
func (c *call) SetReadDeadline(at time.Time) error {
	c.cutOff = true
	if c.server == nil {
		return http.ErrNotSupported
	}
	return c.server.SetReadDeadline(at)
}

// start serves a request until it is answered or has to wait.
func (f *fixture) start(r *http.Request) *call { return f.run(new(call), r) }

// startUpload is start for a request whose body the test is yet to send.
func (f *fixture) startUpload(r *http.Request) *call {
	c := new(call)
	c.server, c.sender = net.Pipe()
	r.Body = io.NopCloser(c.server)
	f.t.Cleanup(func() {
		_ = c.sender.Close()
		<-c.done
	})
	return f.run(c, r)
}

func (f *fixture) run(c *call, r *http.Request) *call {
	c.ResponseRecorder = httptest.NewRecorder()
	c.done = make(chan struct{})
	go func() {
		defer close(c.done)
		f.serve(c, r)
		if c.server != nil {
			_ = c.server.Close()
		}
	}()
	synctest.Wait()
	return c
}

// send uploads part of the body, as far as the receiver reads it.
func (c *call) send(part []byte) {
	go func() { _, _ = c.sender.Write(part) }() // it fails once the request is answered
	synctest.Wait()
}

const unanswered = "no answer yet"

// answer returns the status and outcome, as in "202 accepted".
func (c *call) answer() string {
	synctest.Wait()
	select {
	case <-c.done:
		return fmt.Sprint(c.Code, " ", c.Header().Get(HeaderOutcome))
	default:
		return unanswered
	}
}

func (f *fixture) expect(c *call, want string) {
	f.t.Helper()
	if got := c.answer(); got != want {
		f.t.Errorf("got %s, want %s", got, want)
	}
}

// expectStored returns the stored events, of which there must be count.
func (f *fixture) expectStored(count int) []*dedup.Event {
	f.t.Helper()
	events, err := f.ledger.List(f.t.Context(), dedup.Query{Limit: 100})
	check(f.t, err)
	if len(events) != count {
		f.t.Fatalf("%d events are stored, want %d", len(events), count)
	}
	return events
}
