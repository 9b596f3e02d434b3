package notify

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
)

// storeTimeout is how long the store may take before a node goes on without it.
const storeTimeout = 3 * time.Second

// Notifier sends in the background, so that a slow target delays nothing. One goroutine calls it.
type Notifier struct {
	monitor *monitor.Monitor
	// ledger returns nil while the store is not open.
	ledger func() *dedup.Ledger
	// send is [Target.Send].
	send func(*Target, context.Context, Message) error

	channels map[string]*channel
	beating  atomic.Bool
	lastBeat time.Time
	running  sync.WaitGroup
}

// channel is one node's dealings with one target.
type channel struct {
	*Notifier
	busy atomic.Bool

	// These belong to whoever set busy.
	history history
	// unsaved is true if history has changes that the store lacks.
	unsaved bool
	// watching is since when this node has seen all problems.
	watching, recordedAt time.Time
}

// NewNotifier returns a notifier that reports its own failures to m.
func NewNotifier(m *monitor.Monitor, ledger func() *dedup.Ledger) *Notifier {
	return &Notifier{monitor: m, ledger: ledger, send: (*Target).Send, channels: map[string]*channel{}}
}

// Wait returns when nothing is being sent.
func (n *Notifier) Wait() { n.running.Wait() }

// Observe tells each target what is due.
func (n *Notifier) Observe(ctx context.Context, targets []*Target, observation Observation) {
	for _, target := range targets {
		if n.channels[target.ID] == nil {
			n.channels[target.ID] = &channel{Notifier: n, watching: time.Now()}
		}
		c := n.channels[target.ID]
		if c.busy.CompareAndSwap(false, true) {
			n.running.Go(func() {
				defer c.busy.Store(false)
				c.step(ctx, target, observation)
			})
		}
	}
}

func (c *channel) step(ctx context.Context, target *Target, observation Observation) {
	p := pace{target.After}
	now := time.Now()
	if observation.Partial {
		c.watching = now
	}
	if now.Sub(c.recordedAt) < p.recordEvery() {
		return
	}
	c.recordedAt = now
	// It is no news to a target that it could not be reached.
	problems := slices.DeleteFunc(slices.Clone(observation.Problems), func(p problem.Problem) bool { return p.Passing || p.Subject == target.ID })
	if len(problems) == 0 && !c.unsaved && !c.anyActive(ctx, target) {
		return
	}

	var due map[string]Item
	c.update(ctx, target, observation.Partial, func(h *history) {
		h.observe(problems, p, now)
		due = h.due(p, now, c.watching)
		if len(due) > 0 {
			h.QuietUntil = dedup.At(now.Add(2 * sendTimeout)) // so that no other node sends it too
		}
	})
	if len(due) == 0 {
		return
	}
	err := c.send(target, ctx, newMessage(inOrder(due)))
	if ctx.Err() == nil {
		Report(c.monitor, target.ID, target.Name, err)
	}
	c.update(context.WithoutCancel(ctx), target, observation.Partial, func(h *history) { h.sent(due, err == nil, p, time.Now()) })
}

func settingOf(target *Target) string { return "notify/" + target.ID }

// anyActive looks in the store too, for what another node or an earlier run began.
func (c *channel) anyActive(ctx context.Context, target *Target) bool {
	if ledger := c.ledger(); ledger != nil {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		if stored, err := dedup.ReadSetting[history](ctx, ledger, settingOf(target)); err == nil {
			c.history = stored
		}
	}
	return c.history.active()
}

// update changes the shared history or, if the store is away, this node's copy.
func (c *channel) update(ctx context.Context, target *Target, storeAway bool, change func(*history)) {
	if ledger := c.ledger(); ledger != nil && !storeAway {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		var changed history
		err := dedup.UpdateSetting(ctx, ledger, settingOf(target), func(stored *history) {
			if stored.Incidents == nil {
				stored.Incidents = map[string]*incident{}
			}
			if c.unsaved {
				stored.adopt(&c.history)
			}
			change(stored)
			changed = *stored
		})
		if err == nil {
			c.history = changed
			c.unsaved = false
			return
		}
	}
	change(&c.history)
	c.unsaved = true
}

// Beat calls the heartbeat if its time has come.
func (n *Notifier) Beat(ctx context.Context, heartbeat *Heartbeat) {
	if time.Since(n.lastBeat) < heartbeat.Interval || !n.beating.CompareAndSwap(false, true) {
		return
	}
	// Counted from when it was due, the calls do not drift.
	n.lastBeat = n.lastBeat.Add(heartbeat.Interval)
	if time.Since(n.lastBeat) >= heartbeat.Interval {
		n.lastBeat = time.Now()
	}
	n.running.Go(func() {
		defer n.beating.Store(false)
		err := heartbeat.scrub(heartbeat.call(ctx, http.MethodGet, nil))
		if ctx.Err() == nil {
			Report(n.monitor, heartbeat.ID, "heartbeat", err)
		}
	})
}

// Report keeps the streak of a URL, from which its problem follows.
func Report(m *monitor.Monitor, id, name string, err error) {
	if err == nil {
		m.End(monitor.Unsent, id)
		return
	}
	m.Extend(monitor.Unsent, id, err.Error(), "")
	m.LogSparingly(slog.LevelError, id, "cannot send a message", slog.String("to", name), slog.String("error", err.Error()))
}
