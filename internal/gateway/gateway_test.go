package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	// appQueue is where the configs of these tests deliver.
	appQueue = storetest.App
)

// app counts what it is sent, and takes it.
type app struct{ requests atomic.Int64 }

func (a *app) Send(*http.Request, *delivery.Parcel) delivery.Answer {
	a.requests.Add(1)
	return delivery.Answer{Status: http.StatusNoContent}
}

// configFor returns a config with one inbox, which delivers to a.
func configFor(t *testing.T, a *app) *Config {
	_, secret := signature.Generate()
	keyring, err := signature.NewKeyring([]signature.Secret{secret}, "", signature.Format{}, quiet)
	must(t, err)
	destination := &delivery.Destination{
		Target: delivery.Target{Sender: a, Secrets: keyring.InForce, Timeout: time.Second},
		Queue:  appQueue, Concurrency: 1, RetryFor: time.Hour,
	}
	config := NewConfig(quiet)
	config.Endpoints = []*ingress.Endpoint{{Name: appQueue.Endpoint, Secrets: keyring, Destinations: []*delivery.Destination{destination}}}
	return config
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startGateway must be called under synctest.
func startGateway(t *testing.T, dir string, config *Config) *Gateway {
	location, err := Badger(dir)
	must(t, err)
	g := New(location, quiet)
	t.Cleanup(g.Close)
	must(t, g.Offer(config))
	<-g.Tried()
	return g
}

// receive does what a request does that came in under a config.
func receive(g *Gateway, config *Config, id string) error {
	ledger, done, err := g.Acquire(context.Background(), config)
	if err != nil {
		return err
	}
	defer done()
	_, err = ledger.Accept(context.Background(), storetest.Arrival(id, ""), []string{appQueue.Destination})
	return err
}

// inBackground returns a channel that gets do's result, once everything has come to rest.
func inBackground(do func() error) chan error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	synctest.Wait()
	return result
}

func expectRequests(t *testing.T, what string, a *app, want int64) {
	t.Helper()
	synctest.Wait()
	if got := a.requests.Load(); got != want {
		t.Fatalf("%s got %d requests, want %d", what, got, want)
	}
}

func TestANewConfigTakesEffectWhenTheOldOneIsWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldApp, newApp := new(app), new(app)
		old, next := configFor(t, oldApp), configFor(t, newApp)
		g := startGateway(t, t.TempDir(), old)
		must(t, g.Offer(next))

		early := inBackground(func() error { return receive(g, next, "early") })
		if len(early) > 0 {
			t.Fatalf("a request did not wait for its config: %v", <-early)
		}
		must(t, receive(g, old, "meanwhile"))
		expectRequests(t, "the old app", oldApp, 1)

		g.Withdraw(old)
		must(t, <-early)
		must(t, receive(g, old, "late")) // the old server is still draining
		expectRequests(t, "the new app", newApp, 2)
		expectRequests(t, "the old app", oldApp, 1)
	})
}

func TestAFailedLoadLeavesTheOldConfigInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldApp := new(app)
		old, failed := configFor(t, oldApp), configFor(t, new(app))
		g := startGateway(t, t.TempDir(), old)
		must(t, g.Offer(failed))
		waiting := inBackground(func() error { return receive(g, failed, "a") })
		g.Withdraw(failed)
		g.Withdraw(failed)
		if err := <-waiting; !errors.Is(err, errStopped) {
			t.Fatalf("a request under the failed config got %v", err)
		}
		must(t, receive(g, old, "b"))
		expectRequests(t, "the old app", oldApp, 1)
	})
}

func TestARequestWaitsOnlySoLongForItsConfig(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startGateway(t, t.TempDir(), configFor(t, new(app)))
		undecided := configFor(t, new(app))
		must(t, g.Offer(undecided))
		start := time.Now()
		err := receive(g, undecided, "a")
		if !errors.Is(err, errStopped) || time.Since(start) != readyWait {
			t.Fatalf("got %v after %s", err, time.Since(start))
		}
	})
}

func TestAConfigWithoutTheKeyOfStoredEventsIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys, err := seal.NewKeys("a long passphrase of seven or more words")
		must(t, err)
		encrypting := configFor(t, new(app))
		encrypting.Keys = keys
		g := startGateway(t, t.TempDir(), encrypting)
		must(t, receive(g, encrypting, "a"))
		if err := g.Offer(configFor(t, new(app))); !errors.Is(err, seal.ErrKeyMissing) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestAStoreThatIsTakenIsTriedUntilItOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		first := startGateway(t, dir, configFor(t, new(app)))
		config := configFor(t, new(app))
		second := startGateway(t, dir, config)
		if receive(second, config, "a") == nil || second.Ready() == nil {
			t.Fatal("two gateways have one store open")
		}
		first.Close()
		time.Sleep(6 * time.Second)
		must(t, second.Ready())
		must(t, receive(second, config, "a"))
	})
}

func TestClosingWaitsForRequestsButNotForEver(t *testing.T) {
	for _, requestTakes := range []time.Duration{2 * time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			config := configFor(t, new(app))
			g := startGateway(t, t.TempDir(), config)
			_, done, err := g.Acquire(t.Context(), config)
			must(t, err)
			defer time.AfterFunc(requestTakes, done).Stop()
			start := time.Now()
			closed := inBackground(func() error {
				g.Close()
				return nil
			})
			if err := receive(g, config, "a"); !errors.Is(err, errStopped) {
				t.Errorf("a request during the stop got %v", err)
			}
			must(t, <-closed)
			if took := time.Since(start).Round(time.Second); took != min(requestTakes, stopWait) {
				t.Errorf("with a request of %s, the stop took %s", requestTakes, took)
			}
		})
	}
}

func TestAFrozenGatewayTakesNothingUntilItThaws(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := configFor(t, new(app))
		g := startGateway(t, t.TempDir(), config)
		thaw := g.Freeze()
		if receive(g, config, "a") == nil || g.Ready() == nil {
			t.Fatal("it is open while frozen")
		}
		thaw()
		must(t, receive(g, config, "a"))
	})
}

func TestRetentionIsAppliedUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := configFor(t, new(app))
		config.Retention = 10 * time.Second
		g := startGateway(t, t.TempDir(), config)
		must(t, receive(g, config, "a"))
		ledger, err := g.Ledger(t.Context())
		must(t, err)
		heldAfter := func(wait time.Duration) int {
			time.Sleep(wait)
			held, err := ledger.Count(t.Context(), dedup.Query{Payloads: []dedup.PayloadState{dedup.PayloadHeld}})
			must(t, err)
			return held
		}
		before := heldAfter(9 * time.Second)
		after := heldAfter(8 * time.Second)
		if before != 1 || after != 0 {
			t.Fatalf("%d payloads before the retention ended, and %d after", before, after)
		}
	})
}
