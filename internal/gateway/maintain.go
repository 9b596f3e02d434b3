package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const healthInterval = 5 * time.Second

// maintain saves statistics, checks the store's health and prunes it, until ctx
// ends. It returns early, with the cause, if the store must be opened again.
func (g *Gateway) maintain(ctx context.Context, s *session) (broken error) {
	ctx, cancel := context.WithCancel(ctx)
	var pruner sync.WaitGroup
	defer pruner.Wait()
	defer cancel()
	pruner.Go(func() { g.prune(ctx, s.ledger) })

	var checkedAt time.Time
	refusing := false
	for sleep.For(ctx, time.Second) {
		err := g.Monitor.Save(ctx, s.ledger, false)
		suspect := err != nil || refusing
		if !suspect && time.Since(checkedAt) < healthInterval {
			continue
		}
		health := s.ledger.Health(ctx)
		checkedAt = time.Now()
		g.noteDiskSpace(health)
		switch {
		case ctx.Err() != nil:
		case health.Broken:
			g.Monitor.Log().Error("reopening the store", "error", health.Refusing.Error())
			return health.Refusing
		case health.Refusing != nil && !refusing:
			g.Monitor.Log().Error("the store takes no new events, so webhooks get 503", "error", health.Refusing.Error())
		case health.Refusing == nil && refusing:
			g.Monitor.Log().Info("the store takes events again")
		}
		refusing = health.Refusing != nil
	}
	return nil
}

func (g *Gateway) noteDiskSpace(health dedup.Health) {
	low := health.Free < health.Reserve
	wasLow := g.diskLow.Swap(low)
	if low && !wasLow {
		g.Monitor.Notify(monitor.DiskLow, map[string]string{"store": g.Location.Name, "free_bytes": strconv.FormatInt(health.Free, 10)})
	}
}

// prune applies the retention: a minute after the start and then every ten, or
// sooner if the retention is shorter than that or the disk is low.
func (g *Gateway) prune(ctx context.Context, ledger *dedup.Ledger) {
	const usually, whenLow = 10 * time.Minute, 10 * time.Second
	last := time.Now().Add(time.Minute - usually)
	for sleep.For(ctx, time.Second) {
		retention := g.Config().Retention
		interval := min(cmp.Or(retention/2, usually), usually)
		if g.diskLow.Load() {
			interval = min(interval, whenLow)
		}
		if time.Since(last) < interval {
			continue
		}
		payloads, ids, err := ledger.Prune(ctx, retention, time.Now())
		last = time.Now()
		if err != nil && ctx.Err() == nil {
			g.Monitor.LogSparingly(slog.LevelError, "", "cannot prune old events", slog.String("error", err.Error()))
		} else if payloads+ids > 0 {
			g.Monitor.LogSparingly(slog.LevelInfo, "", "pruned old events", slog.Int("payloads", payloads), slog.Int("ids", ids))
		}
	}
}
