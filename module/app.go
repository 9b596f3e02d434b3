// Package module is the gateway's edge to Caddy: its app, its handlers and
// its admin routes. The exported fields of its types are the JSON config.
package module

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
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
	caddy.RegisterModule(new(Ready))
	caddy.RegisterModule(adminRoutes{})
	caddy.RegisterModule(routeCheckTrigger{})
}

// App holds what all endpoints share. It needs no configuration.
type App struct {
	// Where events are kept. Default: Badger, in bonafide/ under the root
	// of Caddy's file_system storage.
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

	// Where to send problems. Default: nowhere.
	Notify []Notify `json:"notify,omitempty"`

	// Default: none.
	Heartbeat *Heartbeat `json:"heartbeat,omitempty"`

	gateway   *gateway.Gateway
	config    *gateway.Config
	endpoints map[string]*endpoint
	handlers  []*Handler
	load      caddy.Context
	// http is nil until a handler of ours is provisioned.
	http          *caddyhttp.App
	routesChecked bool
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

// Provision opens nothing, since caddy validate runs it beside the instance that has the store open.
func (a *App) Provision(ctx caddy.Context) error {
	location, err := a.Store.location(ctx)
	if err != nil {
		return fmt.Errorf("store: %w", err)
	}
	if a.Retention > 0 && tooShort(a.Retention) {
		return fmt.Errorf("retention %w", errTooShort)
	}
	if a.MinFreeDisk < 0 {
		return errors.New("min_free_disk is negative")
	}
	a.endpoints = map[string]*endpoint{}
	a.config = gateway.NewConfig(ctx.Slogger())
	a.config.Retention = max(0, cmp.Or(time.Duration(a.Retention), defaultRetention))
	a.config.MinFreeDisk = cmp.Or(a.MinFreeDisk, defaultMinFreeDisk)
	for i, text := range a.EncryptionKey {
		a.EncryptionKey[i] = resolve(text)
	}
	a.config.Keys, err = seal.NewKeys(a.EncryptionKey...)
	// No secret may stay in an exported field, where a log could print it.
	a.EncryptionKey = nil
	a.Store = nil
	if err != nil {
		return err
	}
	if err := a.loadNotifications(); err != nil {
		return err
	}
	if err := a.connectEvents(ctx); err != nil {
		return err
	}

	pooled, _, err := gateways.LoadOrNew(location, func() (caddy.Destructor, error) {
		return pooledGateway{gateway.New(location, a.config.Log)}, nil
	})
	if err != nil {
		return err
	}
	a.gateway = pooled.(pooledGateway).Gateway
	a.load = ctx
	return registerMetrics(ctx)
}

// connectEvents has the gateway's notices emitted as Caddy's events, and listens for Caddy's stop.
func (a *App) connectEvents(ctx caddy.Context) error {
	app, err := ctx.App("events")
	if err != nil {
		return err
	}
	events := app.(*caddyevents.App)
	a.config.Emit = func(notice monitor.Notice) {
		data := make(map[string]any, len(notice.Data))
		for name, value := range notice.Data {
			data[name] = value
		}
		events.Emit(ctx, notice.Name, data)
	}
	return events.On("stopping", gracePeriodLimit{a})
}

// Start implements [caddy.App].
func (a *App) Start() error {
	// It is still to do if our only handlers are in named routes, which is too late to add one.
	if err := a.checkRoutes(); err != nil {
		return err
	}
	if err := checkNothingStranded(a.load, a); err != nil {
		return err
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

// Stop implements [caddy.App].
func (a *App) Stop() error {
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
