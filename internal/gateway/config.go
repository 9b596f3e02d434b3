package gateway

import (
	"log/slog"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/notify"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Config is what one load of Caddy's config asks of a gateway.
type Config struct {
	Endpoints []*ingress.Endpoint
	Keys      seal.Keys
	// Retention is zero to keep everything.
	Retention   time.Duration
	MinFreeDisk int64
	Notify      []*notify.Target
	// Heartbeat may be nil.
	Heartbeat *notify.Heartbeat
	// Unwatched is true for a command on a stopped store, whose problems are not the gateway's.
	Unwatched bool
	Log       *slog.Logger
	// Emit, if not nil, is called for each notice, one at a time.
	Emit func(monitor.Notice)

	// decided is closed when the config takes effect, or is withdrawn without having done so.
	decided chan struct{}
	adopted bool
}

// NewConfig returns an empty config.
func NewConfig(log *slog.Logger) *Config { return &Config{Log: log, decided: make(chan struct{})} }

// Endpoint returns the endpoint with a name, or nil.
func (c *Config) Endpoint(name string) *ingress.Endpoint {
	if i := slices.IndexFunc(c.Endpoints, func(e *ingress.Endpoint) bool { return e.Name == name }); i >= 0 {
		return c.Endpoints[i]
	}
	return nil
}

// Queues returns that of every destination.
func (c *Config) Queues() (queues []dedup.Queue) {
	for _, d := range c.destinations() {
		queues = append(queues, d.Queue)
	}
	return queues
}

func (c *Config) destinations() (all []*delivery.Destination) {
	for _, endpoint := range c.Endpoints {
		all = append(all, endpoint.Destinations...)
	}
	return all
}
