package gateway

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
)

// Source implements [health.Gateway].
func (g *Gateway) Source(ctx context.Context) *health.Source {
	if g.Config() == nil {
		return nil
	}
	await(ctx, g.heard)
	g.mu.RLock()
	defer g.mu.RUnlock()
	source := &health.Source{
		Store:     g.Location.StoreName,
		Encrypted: g.config.Keys.CurrentID() != "",
		Endpoints: g.config.Endpoints,
		Notify:    g.config.Notify,
		Heartbeat: g.config.Heartbeat,
		Monitor:   g.Monitor,
		StoreErr:  g.storeErr,
	}
	if g.session != nil {
		source.Ledger = g.session.ledger
		source.Scheduler = g.session.scheduler
	}
	return source
}

// OpenLedger implements [health.Gateway].
func (g *Gateway) OpenLedger() *dedup.Ledger {
	s, _ := g.current()
	if s == nil {
		return nil
	}
	return s.ledger
}

// Status works even while the store does not. The gateway must have a config.
func (g *Gateway) Status(ctx context.Context) *health.Status { return g.Source(ctx).Status(ctx) }

// Collectors returns the gateway's metrics. They may be in several registries at once.
func (g *Gateway) Collectors() []prometheus.Collector {
	return append(g.Monitor.Metrics.Collectors(), health.Gauges{Gateway: g})
}

// Obstacles returns whether this node takes a destination to be down, and until when it has asked to be sent nothing, if that is long.
func (g *Gateway) Obstacles(queue dedup.Queue) (down bool, throttledUntil time.Time) {
	s, _ := g.current()
	if s == nil {
		return false, time.Time{}
	}
	if until := s.scheduler.ThrottledUntil(queue); time.Until(until) > health.LongThrottle {
		throttledUntil = until
	}
	return !s.scheduler.DownSince(queue).IsZero(), throttledUntil
}
