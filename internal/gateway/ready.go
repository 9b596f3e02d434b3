package gateway

import (
	"context"
	"sync"
	"time"
)

const (
	// Anyone may probe, so the store is asked no more often than this.
	readinessAge = 500 * time.Millisecond
	// A store that takes longer than this to say is not ready.
	readinessWait = 2 * time.Second
)

type readiness struct {
	mu        sync.Mutex
	checkedAt time.Time
	err       error
}

// Ready returns why an event could not be stored now, if it could not. The apps have no say in that.
func (g *Gateway) Ready() error {
	g.readiness.mu.Lock()
	defer g.readiness.mu.Unlock()
	g.mu.RLock()
	s, err := g.session, g.storeErr
	frozen := g.frozen > 0
	g.mu.RUnlock()
	switch {
	case frozen:
		return errStopped
	case s == nil:
		return err
	case time.Since(g.readiness.checkedAt) > readinessAge:
		ctx, cancel := context.WithTimeout(context.Background(), readinessWait)
		defer cancel()
		g.readiness.err = s.ledger.Health(ctx).Refusing
		g.readiness.checkedAt = time.Now()
	}
	return g.readiness.err
}
