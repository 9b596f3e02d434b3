package gateway

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// supervise keeps the store open until ctx ends. A store that will not open
// costs webhooks a 503, and never keeps Caddy from serving its other sites.
func (g *Gateway) supervise(ctx context.Context) {
	defer close(g.stopped)
	go g.emitNotices(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	if !g.Config().Unwatched {
		watching.Go(func() { health.Watch(ctx, g, g.Monitor) })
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
		g.closeSession(s, g.maintain(ctx, s))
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
	g.session = s
	g.storeErr = err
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
