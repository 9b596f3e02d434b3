// Package module is the gateway's edge to Caddy: its app, its two handlers and
// its admin routes. The exported fields of its types are the JSON config.
package module

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

// AppName is the app's key in the JSON config.
const AppName = "bonafide_webhooks"

const (
	defaultRetention   = 30 * 24 * time.Hour
	defaultMinFreeDisk = 512 << 20
)

func init() {
	caddy.RegisterModule(new(App))
	caddy.RegisterModule(new(Handler))
	caddy.RegisterModule(new(Inspector))
	caddy.RegisterModule(adminRoutes{})
}

// App holds what all endpoints share. It needs no configuration.
type App struct {
	// Where events are kept. Default: Badger, in bonafide/ under Caddy's data directory.
	Store *Store `json:"store,omitempty"`

	// How long the payload of a finished event is kept. Its id is kept 7 days
	// longer. Negative keeps everything. Default: 30d.
	Retention caddy.Duration `json:"retention,omitempty"`

	// Bytes of free disk below which webhooks get 503, on Badger. Less than
	// 128 MiB counts as that. Default: 512 MiB.
	MinFreeDisk int64 `json:"min_free_disk,omitempty"`

	// Keys of at least 32 characters. The first encrypts, and all decrypt.
	// {env.*} and {file.*} are resolved. Default: none.
	EncryptionKey []string `json:"encryption_key,omitempty"`

	gateway   *gateway.Gateway
	config    *gateway.Config
	endpoints map[string]*endpoint
	sites     []*site
	thawOld   func()
}

// Store names one store. {env.*} and {file.*} are resolved.
type Store struct {
	// A directory, which only this process may use.
	Badger string `json:"badger,omitempty"`

	// A PostgreSQL connection string. Several nodes may share the database.
	Postgres string `json:"postgres,omitempty"`
}

var (
	// gateways outlive configs: one for each store, by its location.
	gateways = caddy.NewUsagePool()

	startedMu sync.Mutex
	// started has the apps between Start and Stop. The first is in force.
	started []*App
)

type pooledGateway struct{ *gateway.Gateway }

func (g pooledGateway) Destruct() error {
	g.Close()
	return nil
}

// CaddyModule implements [caddy.Module].
func (*App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: AppName, New: func() caddy.Module { return new(App) }}
}

// Provision opens nothing, since caddy validate runs it beside the instance that holds the store.
func (a *App) Provision(ctx caddy.Context) error {
	location, err := a.Store.location()
	if err != nil {
		return fmt.Errorf("store: %w", err)
	}
	if a.MinFreeDisk < 0 {
		return errors.New("min_free_disk is negative")
	}
	a.config, a.endpoints = gateway.NewConfig(ctx.Slogger()), map[string]*endpoint{}
	a.config.Retention = max(0, cmp.Or(time.Duration(a.Retention), defaultRetention))
	a.config.MinFreeDisk = cmp.Or(a.MinFreeDisk, defaultMinFreeDisk)
	for i, text := range a.EncryptionKey {
		a.EncryptionKey[i] = resolve(text)
	}
	a.config.Keys, err = dedup.NewKeys(a.EncryptionKey...)
	if a.EncryptionKey, a.Store = nil, nil; err != nil {
		return err
	}
	if a.config.Emit, err = emitter(ctx); err != nil {
		return err
	}

	pooled, _, err := gateways.LoadOrNew(location, func() (caddy.Destructor, error) {
		return pooledGateway{gateway.New(location, a.config.Log)}, nil
	})
	if err != nil {
		return err
	}
	a.gateway = pooled.(pooledGateway).Gateway
	for _, collector := range a.gateway.Collectors() {
		if err := ctx.GetMetricsRegistry().Register(collector); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) location() (gateway.Location, error) {
	switch {
	case s == nil || *s == Store{}:
		return gateway.Badger(filepath.Join(caddy.AppDataDir(), "bonafide"))
	case s.Badger != "" && s.Postgres != "":
		return gateway.Location{}, errors.New("name either badger or postgres")
	case s.Postgres != "":
		return gateway.Postgres(resolve(s.Postgres))
	}
	dir, err := resolvePath(s.Badger)
	if err != nil {
		return gateway.Location{}, err
	}
	return gateway.Badger(dir)
}

func emitter(ctx caddy.Context) (func(monitor.Notice), error) {
	events, err := ctx.App("events")
	return func(notice monitor.Notice) {
		data := make(map[string]any, len(notice.Data))
		for name, value := range notice.Data {
			data[name] = value
		}
		events.(*caddyevents.App).Emit(ctx, notice.Name, data)
	}, err
}

// Start implements [caddy.App].
func (a *App) Start() error {
	if old := activeApp(); old != nil && old.gateway.Location.String() != a.gateway.Location.String() {
		// An event that the old store took after this count would be stranded there.
		a.thawOld = old.gateway.Freeze()
		if waiting := backlog(old.gateway); waiting > 0 {
			return fmt.Errorf("store cannot change while a backlog of %s waits in %s; let it drain, discard it, or move it with backup and restore",
				human.Count(waiting, "event"), old.gateway.Location)
		}
	}
	slices.SortFunc(a.config.Endpoints, byName)
	if err := a.gateway.Offer(a.config); err != nil {
		return err
	}
	startedMu.Lock()
	defer startedMu.Unlock()
	started = append(started, a)
	return nil
}

// backlog gives the deliveries in flight a moment to finish, since under traffic
// there always are some. It is zero for a store that is away: moving off it may be the repair.
func backlog(g *gateway.Gateway) int {
	for end := time.Now().Add(250 * time.Millisecond); ; time.Sleep(10 * time.Millisecond) {
		waiting := 0
		for _, endpoint := range g.Status(context.Background()).Endpoints {
			waiting += endpoint.Events[dedup.Pending]
		}
		if waiting == 0 || time.Now().After(end) {
			return waiting
		}
	}
}

// Stop implements [caddy.App].
func (a *App) Stop() error {
	if a.thawOld != nil {
		a.thawOld() // it matters only if this load failed
	}
	a.gateway.Withdraw(a.config)
	startedMu.Lock()
	defer startedMu.Unlock()
	started = slices.DeleteFunc(started, func(other *App) bool { return other == a })
	return nil
}

// Cleanup closes the gateway if no other config uses it.
func (a *App) Cleanup() error {
	if a.gateway == nil {
		return nil
	}
	_ = a.Stop() // a failed load may clean up without stopping
	_, err := gateways.Delete(a.gateway.Location)
	return err
}

func activeApp() *App {
	startedMu.Lock()
	defer startedMu.Unlock()
	if len(started) == 0 {
		return nil
	}
	return started[0]
}

func appOf(ctx caddy.Context) (*App, error) {
	app, err := ctx.App(AppName)
	if err != nil {
		return nil, err
	}
	return app.(*App), nil
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
