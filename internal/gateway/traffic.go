package gateway

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/backup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

const (
	// settledAfter is when a period's events are all stored: a pass-through one is stored only after its app has answered.
	settledAfter = 2 * time.Minute
	// arrivalsAge bounds how long counts of settled periods stay wrong after another node's restore.
	arrivalsAge = 10 * time.Minute
)

// arrivals remembers how many events the store has for periods that are over.
type arrivals struct {
	mu       sync.Mutex
	since    time.Time
	byPeriod map[[2]dedup.Time]int
}

// Period is the traffic of one bar of a chart.
type Period struct {
	*monitor.Bucket
	// Accepted counts the events that the store has from then.
	Accepted int
}

// Traffic returns the last so many periods, the current one included. If it
// fails, the store is away, and what it has accepted is unknown.
func (g *Gateway) Traffic(ctx context.Context, step time.Duration, count int) ([]Period, error) {
	traffic, periods := g.Monitor.Traffic(), make([]Period, count)
	ledger, err := g.Ledger(ctx)
	for i := range periods {
		start := time.Now().Truncate(step).Add(time.Duration(i+1-count) * step)
		periods[i].Bucket = traffic.Sum(start, start.Add(step))
		if err == nil {
			periods[i].Accepted, err = g.arrivals.count(ctx, ledger, start, start.Add(step))
		}
	}
	return periods, err
}

func (a *arrivals) count(ctx context.Context, ledger *dedup.Ledger, from, to time.Time) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.since) > arrivalsAge {
		a.since = time.Now()
		a.byPeriod = map[[2]dedup.Time]int{}
	}
	period := [2]dedup.Time{dedup.At(from), dedup.At(to)}
	if events, known := a.byPeriod[period]; known {
		return events, nil
	}
	events, err := ledger.Count(ctx, dedup.Query{Since: period[0], Until: period[1]})
	if err == nil && time.Since(to) > settledAfter {
		a.byPeriod[period] = events
	}
	return events, err
}

// Restore is [backup.Restore], after which past periods may have more events.
func (g *Gateway) Restore(ctx context.Context, ledger *dedup.Ledger, file io.ReaderAt, merge bool) (backup.Info, error) {
	info, err := backup.Restore(ctx, ledger, file, merge)
	g.arrivals.mu.Lock()
	defer g.arrivals.mu.Unlock()
	g.arrivals.since = time.Time{}
	return info, err
}
