// Package gateway is the long-lived runtime behind every config that names one
// store. It owns the store, the scheduler and the counters, so that a reload
// disturbs none of them.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const (
	// readyWait is how long a request waits for its config to take effect and for the store to open.
	readyWait = 5 * time.Second
	// stopWait is how long a stop waits for requests and attempts in flight.
	stopWait = 10 * time.Second
)

var errStopped = errors.New("the gateway is stopping, or this request's config did not take effect")

// NotFoundError is a request that names what is not there.
type NotFoundError struct{ Message string }

func (e *NotFoundError) Error() string { return e.Message }

// Gateway does nothing until a config is offered.
type Gateway struct {
	Location Location
	Monitor  *monitor.Monitor
	Receiver *ingress.Receiver

	stop      context.CancelFunc
	stopped   chan struct{}
	tried     chan struct{} // closed after the first try at opening the store
	heard     chan struct{} // closed then too, or once the store says that it will take a while
	readiness readiness
	arrivals  arrivals
	diskLow   atomic.Bool
	users     atomic.Int64 // requests that have acquired the ledger

	mu sync.RWMutex
	// config is in force. successors have started, and wait for it to be withdrawn.
	config     *Config
	successors []*Config
	session    *session
	storeErr   error // why there is no session
	// frozen counts the reasons to take no more requests.
	frozen int
}

// session is one opening of the store.
type session struct {
	ledger    *dedup.Ledger
	scheduler *delivery.Scheduler
}

// New returns a gateway for the store at location.
func New(location Location, log *slog.Logger) *Gateway {
	m := monitor.New(log)
	return &Gateway{
		Location: location, Monitor: m, Receiver: ingress.NewReceiver(m),
		stopped: make(chan struct{}), tried: make(chan struct{}), heard: make(chan struct{}), storeErr: errors.New("the store is still opening"),
	}
}

// Offer puts a config in force, at once if it is the first, and otherwise when
// the one in force is withdrawn. Caddy starts a new config before it knows that
// the load will succeed, and stops the old one only if it does.
func (g *Gateway) Offer(c *Config) error {
	if s, _ := g.current(); s != nil {
		if err := s.ledger.CheckKeys(context.Background(), c.Keys); errors.Is(err, seal.ErrKeyMissing) {
			return err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.config != nil {
		g.successors = append(g.successors, c)
		return nil
	}
	g.adopt(c)
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	go g.supervise(ctx)
	return nil
}

// Withdraw ends a config's time, whether or not it was offered. It may be called more than once.
func (g *Gateway) Withdraw(c *Config) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.successors = slices.DeleteFunc(g.successors, func(other *Config) bool { return other == c })
	if c == g.config && len(g.successors) > 0 {
		g.adopt(g.successors[0])
		g.successors = g.successors[1:]
	}
	select {
	case <-c.decided:
	default:
		close(c.decided)
	}
}

func (g *Gateway) adopt(c *Config) {
	replaces := g.config != nil
	g.config = c
	c.adopted = true
	g.Monitor.SetLog(c.Log)
	for _, endpoint := range c.Endpoints {
		g.Monitor.Metrics.Expect(endpoint.Name)
		if replaces {
			g.Monitor.End(monitor.Unstored, endpoint.Name) // the new config may be the remedy
		}
		g.Monitor.Secrets(endpoint.Name, endpoint.Secrets.InForce(time.Now()))
	}
	g.session.configure(c)
	close(c.decided)
}

func (s *session) configure(c *Config) {
	if s != nil {
		s.ledger.SetKeys(c.Keys)
		s.scheduler.Configure(c.destinations())
	}
}

// Config returns the config in force; nil before the first.
func (g *Gateway) Config() *Config {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.config
}

func (g *Gateway) current() (*session, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.session, g.storeErr
}

func await(ctx context.Context, ready <-chan struct{}) bool {
	select {
	case <-ready:
		return true
	default:
	}
	select {
	case <-ready:
		return true
	case <-ctx.Done():
	case <-time.After(readyWait):
	}
	return false
}

// Ledger returns the ledger for a brief use, or why the store is not open.
func (g *Gateway) Ledger(ctx context.Context) (*dedup.Ledger, error) {
	await(ctx, g.heard)
	s, err := g.current()
	if s == nil {
		return nil, err
	}
	return s.ledger, nil
}

// Acquire returns the ledger for a request that came in under c, and keeps the
// store open until done is called. A config that never took effect gets nothing:
// its events would wait for destinations that do not exist.
func (g *Gateway) Acquire(ctx context.Context, c *Config) (ledger *dedup.Ledger, done func(), err error) {
	if !await(ctx, c.decided) || !c.adopted {
		return nil, nil, errStopped
	}
	await(ctx, g.heard)
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.frozen > 0 {
		return nil, nil, errStopped
	}
	if g.session == nil {
		return nil, nil, g.storeErr
	}
	g.users.Add(1)
	return g.session.ledger, func() { g.users.Add(-1) }, nil
}

// Freeze answers 503 to new requests until thaw is called, and waits a while for
// those in flight. The backlog can then only shrink.
func (g *Gateway) Freeze() (thaw func()) {
	count := func(change int) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.frozen += change
	}
	count(+1)
	ctx, cancel := context.WithTimeout(context.Background(), readyWait)
	defer cancel()
	g.awaitUsers(ctx)
	return sync.OnceFunc(func() { count(-1) })
}

func (g *Gateway) awaitUsers(ctx context.Context) {
	for g.users.Load() > 0 && sleep.For(ctx, time.Millisecond) {
		continue
	}
}

// Close waits a while for the work in flight, then closes the store.
func (g *Gateway) Close() {
	g.mu.Lock()
	g.frozen++
	stop := g.stop
	g.mu.Unlock()
	if stop != nil {
		stop()
		<-g.stopped
	}
}

// Tried returns a channel that is closed once the store has opened or failed to, however long that takes.
func (g *Gateway) Tried() <-chan struct{} { return g.tried }
