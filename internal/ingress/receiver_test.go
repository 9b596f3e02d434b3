package ingress

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

func TestTimestampsOutsideTheToleranceAreRefused(t *testing.T) {
	simulate(t, inbox, func(_ *testing.T, f *fixture) {
		limit := f.endpoint.Tolerance
		for _, skew := range []time.Duration{-limit - time.Second, limit + time.Second} {
			// No body is sent, so the answer shows that none was waited for.
			f.expect(f.startUpload(f.signed("evt_1", time.Now().Add(skew), payload(300))), "401 stale")
		}
		f.expectStored(0)
		f.expect(f.start(f.signed("evt_old", time.Now().Add(-limit), payload(300))), "202 accepted")
		f.expect(f.start(f.signed("evt_ahead", time.Now().Add(limit), payload(300))), "202 accepted")
	})
}

func TestAnUploadCannotOutlastTheToleranceOrItsSecret(t *testing.T) {
	simulate(t, inbox, func(t *testing.T, f *fixture) {
		f.endpoint.Tolerance = 5 * time.Second
		slow := f.startUpload(f.event("evt_1"))
		time.Sleep(6 * time.Second)
		slow.send(payload(300))
		f.expect(slow, "401 stale")

		f.secret.Until = time.Now().Add(time.Second)
		_, successor := signature.Generate()
		keyring, err := signature.NewKeyring([]signature.Secret{successor, f.secret}, "", signature.Format{}, nil)
		check(t, err)
		f.endpoint.Secrets = keyring
		slow = f.startUpload(f.event("evt_1"))
		time.Sleep(2 * time.Second)
		slow.send(payload(300))
		f.expect(slow, "401 bad_signature")
		f.expectStored(0)
	})
}

func TestADuplicateWaitsForTheFirstCommit(t *testing.T) {
	simulate(t, inbox, func(t *testing.T, f *fixture) {
		commits := make(chan error)
		defer close(commits)
		f.store.beforeCommit = func() error { return <-commits }
		first, second, third := f.start(f.event("evt_1")), f.start(f.event("evt_1")), f.start(f.event("evt_1"))
		for _, c := range []*call{first, second, third} {
			if c.answer() != unanswered {
				t.Fatalf("got %s before any commit", c.answer())
			}
		}
		commits <- errors.New("the disk failed")
		f.expect(first, "503 unavailable")
		f.expect(second, unanswered)
		commits <- nil
		f.expect(second, "202 accepted")
		commits <- nil
		f.expect(third, "202 duplicate")
		f.expectStored(1)
	})
}

func TestAFailingStoreGives503AndTellsOnlyTheOperatorWhy(t *testing.T) {
	for _, form := range []string{inbox, passThrough} {
		simulate(t, form, func(t *testing.T, f *fixture) {
			const cause = "the disk failed"
			f.app = new(app).serve
			f.store.beforeCommit = func() error { return errors.New(cause) }
			c := f.start(f.event("evt_1"))
			f.expect(c, "503 unavailable")
			streak := func() monitor.Streak { return f.receiver.monitor.Streaks().Of(monitor.Unstored, "default") }
			if strings.Contains(c.Body.String(), cause) || streak().Causes.Commonest() != cause {
				t.Errorf("the sender is told %q, and the operator %+v", c.Body, streak())
			}

			f.store.beforeCommit = nil
			time.Sleep(time.Second)
			if c := f.start(f.event("evt_2")); c.Code/100 != 2 || streak().Count != 0 {
				t.Errorf("once the store is back: got %s and %+v", c.answer(), streak())
			}
		})
	}
}

// app answers 204 after a delay, unless its request is cancelled.
type app struct {
	delay    time.Duration
	requests atomic.Int64
}

func (a *app) serve(w http.ResponseWriter, r *http.Request) error {
	a.requests.Add(1)
	if a.delay > 0 {
		select {
		case <-time.After(a.delay):
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func TestACopyInFlightGets409(t *testing.T) {
	simulate(t, passThrough, func(t *testing.T, f *fixture) {
		slow := &app{delay: time.Second}
		f.app = slow.serve
		first := f.start(f.event("evt_1"))
		second := f.start(f.event("evt_1"))
		f.expect(second, "409 in_flight")
		time.Sleep(time.Second)
		f.expect(first, "204 delivered")
		f.expect(f.start(f.event("evt_1")), "200 duplicate")
		if slow.requests.Load() != 1 || second.Header().Get("Retry-After") == "" {
			t.Errorf("the app got %d requests, and the copy %v", slow.requests.Load(), second.Header())
		}
	})
}

func TestTheAppsRequestRunsOnAfterTheSenderGaveUp(t *testing.T) {
	simulate(t, passThrough, func(t *testing.T, f *fixture) {
		slow := &app{delay: 12 * time.Second}
		f.app = slow.serve
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		f.start(f.event("evt_1").WithContext(ctx))
		time.Sleep(15 * time.Second)
		f.expect(f.start(f.event("evt_1")), "200 duplicate")
		time.Sleep(slow.delay)
		if slow.requests.Load() != 1 {
			t.Errorf("the app got %d requests", slow.requests.Load())
		}
	})
}

func TestAFailedAttemptReleasesItsClaim(t *testing.T) {
	simulate(t, passThrough, func(_ *testing.T, f *fixture) {
		f.app = func(w http.ResponseWriter, _ *http.Request) error {
			w.WriteHeader(http.StatusOK)
			panic(http.ErrAbortHandler) // as reverse_proxy does when the app's body is cut short
		}
		f.expect(f.start(f.event("evt_1")), "502 failed")

		f.app = func(http.ResponseWriter, *http.Request) error { return nil }
		f.expect(f.start(f.event("evt_1")), "503 unavailable")

		timeout := f.endpoint.Destinations[0].Timeout
		f.app = (&app{delay: timeout + time.Second}).serve
		hung := f.start(f.event("evt_1"))
		time.Sleep(timeout)
		f.expect(hung, "504 failed")

		f.app = new(app).serve
		f.expect(f.start(f.event("evt_1")), "204 delivered")
	})
}
