package health

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/notify"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// statusWait bounds a status that no person is waiting for.
const statusWait = 5 * time.Second

// Gateway is what is watched.
type Gateway interface {
	// Source returns nil before the first config.
	Source(context.Context) *Source
	// OpenLedger returns nil while the store is not open.
	OpenLedger() *dedup.Ledger
}

type watcher struct {
	gateway  Gateway
	monitor  *monitor.Monitor
	notifier *notify.Notifier
	// seen are the problems of the last look, and explained the endpoints whose 503s had a known cause then.
	seen      map[string]problem.Problem
	explained map[string]bool
}

// Watch tells of a configured gateway's problems though nobody asks, until ctx ends.
// It looks every second, or less often if that would take over a fiftieth of the time.
func Watch(ctx context.Context, gateway Gateway, m *monitor.Monitor) {
	w := &watcher{
		gateway:   gateway,
		monitor:   m,
		notifier:  notify.NewNotifier(m, gateway.OpenLedger),
		seen:      map[string]problem.Problem{},
		explained: map[string]bool{},
	}
	defer w.notifier.Wait()
	for {
		start := time.Now()
		w.look(ctx)
		if !sleep.For(ctx, min(max(time.Second, 50*time.Since(start)), 5*time.Second)) {
			return
		}
	}
}

func (w *watcher) look(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, statusWait)
	defer cancel()
	source := w.gateway.Source(limited)
	status := source.Status(limited)
	if ctx.Err() != nil {
		return
	}
	streaks := w.monitor.Streaks()
	for _, endpoint := range source.Endpoints {
		name := endpoint.Name
		if !status.Store.Unknown && streaks.Of(monitor.Configured, name).Count == 0 {
			w.monitor.Extend(monitor.Configured, name, "", "")
		}
		// Those 503s must not linger as a problem of their own once their cause has gone.
		explained := status.explains503(status.endpoint(name))
		if explained || w.explained[name] {
			w.monitor.End(monitor.Unstored, name)
		}
		w.explained[name] = explained
	}
	w.announce(status, streaks)
	w.notifier.Observe(ctx, source.Notify, notify.Observation{Problems: status.Problems, Partial: status.Store.Unknown})
	if source.Heartbeat != nil && status.Store.Error == "" {
		w.notifier.Beat(ctx, source.Heartbeat)
	}
}

// announce logs and emits the problems that are new or have cleared, and keeps when each began.
func (w *watcher) announce(status *Status, streaks *monitor.Streaks) {
	m := w.monitor
	current := map[string]bool{}
	for _, p := range status.Problems {
		current[p.Key()] = true
		if streaks.Of(monitor.Outstanding, p.Key()).Count == 0 {
			m.Extend(monitor.Outstanding, p.Key(), "", "")
		}
		if _, known := w.seen[p.Key()]; !known {
			m.LogSparingly(slog.LevelWarn, p.Key(), "a problem began", slog.String("kind", string(p.Kind)), slog.String("summary", p.Summary), slog.String("remedy", p.Remedy))
			m.Notify(monitor.Problem, noticeOf(p))
		}
		w.seen[p.Key()] = p
	}
	if status.Store.Unknown {
		return // what is not seen may still be there
	}
	for _, key := range streaks.Running(monitor.Outstanding) {
		_, ours := w.seen[key]
		if !current[key] && (ours || len(current) == 0) {
			m.End(monitor.Outstanding, key)
		}
	}
	for key, p := range w.seen {
		if !current[key] {
			delete(w.seen, key)
			m.LogSparingly(slog.LevelInfo, key, "a problem cleared", slog.String("kind", string(p.Kind)), slog.String("summary", p.Summary))
			m.Notify(monitor.ProblemCleared, noticeOf(p))
		}
	}
}

func noticeOf(p problem.Problem) map[string]string {
	return map[string]string{
		"kind": string(p.Kind), "endpoint": p.Endpoint, "destination": p.Destination, "since": moment(p.Since),
		"count": strconv.Itoa(p.Count), "summary": p.Summary, "remedy": p.Remedy,
	}
}
