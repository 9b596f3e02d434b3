package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const healthInterval = 5 * time.Second

// supervise keeps the store open until ctx ends. A store that will not open
// costs webhooks a 503, and never keeps Caddy from serving its other sites.
func (g *Gateway) supervise(ctx context.Context) {
	defer close(g.stopped)
	go g.emitNotices(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	if !g.Config().Unwatched {
		watching.Go(func() { g.watch(ctx) })
	}
	markTried := sync.OnceFunc(func() { close(g.tried) })
	markHeard := sync.OnceFunc(func() { close(g.heard) })
	progress := func(notReady error) {
		g.setSession(nil, notReady)
		markHeard()
	}
	for ctx.Err() == nil {
		start := time.Now()
		s, err := g.openSession(ctx, progress)
		g.setSession(s, err)
		markTried()
		markHeard()
		if err != nil {
			g.Monitor.LogSparingly(slog.LevelError, "", "the store cannot open, so webhooks get 503; trying again", slog.String("error", err.Error()))
			sleep.For(ctx, max(time.Second, min(10*time.Since(start), 5*time.Second)))
			continue
		}
		g.Monitor.Log().Info("store opened", "store", g.Location.String())
		g.closeSession(s, g.tend(ctx, s))
	}
}

func (g *Gateway) emitNotices(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case notice := <-g.Monitor.Notices():
			if emit := g.Config().Emit; emit != nil {
				emit(notice)
			}
		}
	}
}

func (g *Gateway) openSession(ctx context.Context, progress func(error)) (*session, error) {
	store, err := g.Location.open(ctx, badgerstore.Options{
		MinFreeDisk: func() int64 { return g.Config().MinFreeDisk }, Log: g.Monitor.Log(), Progress: progress,
	})
	if err != nil {
		return nil, err
	}
	ledger, err := dedup.NewLedger(ctx, store, g.Config().Keys)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	_ = g.Monitor.Load(ctx, ledger) // statistics start afresh at worst
	return &session{ledger: ledger, scheduler: delivery.NewScheduler(ledger, g.Monitor)}, nil
}

func (g *Gateway) setSession(s *session, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.session, g.storeErr = s, err
	s.configure(g.config)
}

// closeSession ends a session because the gateway is closing or, if broken is not nil, for that.
func (g *Gateway) closeSession(s *session, broken error) {
	wait := stopWait
	if broken != nil {
		wait = 0 // nothing can be recorded any more
		g.setSession(nil, broken)
	}
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	s.scheduler.Stop(ctx)
	if broken == nil {
		g.awaitUsers(ctx)
		_ = g.Monitor.Save(ctx, s.ledger, true) // only statistics
		g.setSession(nil, errStopped)
	}
	if err := s.ledger.Close(); err != nil {
		g.Monitor.Log().Error("closing the store", "error", err.Error())
	}
}

// tend looks after an open store until ctx ends, or returns why it is broken.
func (g *Gateway) tend(ctx context.Context, s *session) (broken error) {
	ctx, cancel := context.WithCancel(ctx)
	var pruner sync.WaitGroup
	defer pruner.Wait()
	defer cancel()
	pruner.Go(func() { g.prune(ctx, s.ledger) })

	refusing := false
	for checkedAt := (time.Time{}); sleep.For(ctx, time.Second); {
		if err := g.Monitor.Save(ctx, s.ledger, false); err == nil && !refusing && time.Since(checkedAt) < healthInterval {
			continue
		}
		health := s.ledger.Health(ctx)
		low := health.Free < health.Reserve
		if !g.diskLow.Swap(low) && low {
			g.Monitor.Notify(monitor.DiskLow, map[string]string{"store": g.Location.Name, "free_bytes": strconv.FormatInt(health.Free, 10)})
		}
		switch checkedAt = time.Now(); {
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
