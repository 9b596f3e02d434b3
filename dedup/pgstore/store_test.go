package pgstore_test

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/pgstore"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

var (
	server    *rig.Postgres
	serverErr error
)

func TestMain(m *testing.M) {
	// No test here crashes the server.
	server, serverErr = rig.StartPostgres("fsync=off", "full_page_writes=off", "autovacuum=off")
	status := m.Run()
	server.Remove()
	os.Exit(status)
}

func newDatabase(t *testing.T) string {
	rig.Require(t, serverErr)
	dsn, err := server.NewDatabase()
	rig.Require(t, err)
	return dsn
}

var backend = storetest.Backend{Shared: true, New: func(t *testing.T) func() dedup.Store {
	return opener(t, newDatabase(t))
}}

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, backend)
}

func TestExpiredTicketsAreTakenOverAndFenced(t *testing.T) {
	t.Parallel()
	dead := storetest.NewFixture(t, backend)
	live, ctx := dead.Node(), t.Context()
	changed := live.Store.Changed()
	dead.Add(storetest.Arrival("leased", "env"))
	live.Await("another node's change", changed)
	claimed := storetest.Arrival("claimed", "")
	oldLeases, _, err := dead.Lease(ctx, dedup.LeaseRequest{Queue: storetest.App, Limit: 1, Ordered: true, TTL: 50 * time.Millisecond})
	dead.OK(err)
	oldClaim, _, err := dead.Store.Claim(ctx, claimed.Key, 50*time.Millisecond)
	dead.OK(err)

	var (
		leases []dedup.Lease
		claim  dedup.Ticket
	)
	live.Equal("the lease is taken over", rig.Until(time.Minute, func() bool {
		leases = live.Take(1, true)
		return len(leases) > 0
	}), true)
	live.Equal("the claim is taken over", rig.Until(time.Minute, func() bool {
		claim, _, err = live.Store.Claim(ctx, claimed.Key, time.Minute)
		return err == nil
	}), true)
	dead.Equal("leased while another node has the lease", len(dead.Take(1, true)), 0)

	success := dedup.Attempt{Status: 204}
	dead.Equal("the old lease", dead.Record(oldLeases[0], dedup.Result{Attempt: success}), dedup.ErrTicketLost)
	dead.Equal("the old claim", dead.Forwarded(ctx, claimed, oldClaim, success, nil), dedup.ErrTicketLost)
	live.Answer(leases[0], 204, 0)
	live.OK(live.Forwarded(ctx, claimed, claim, success, nil))
	live.Equal("attempts recorded", live.Get("leased").Deliveries[0].Tries, 1)
}

func TestNodesMigrateTogether(t *testing.T) {
	t.Parallel()
	dsn := newDatabase(t)
	var nodes sync.WaitGroup
	for range 6 {
		nodes.Go(func() {
			if store, err := pgstore.Open(t.Context(), dsn); err != nil {
				t.Error(err)
			} else {
				_ = store.Close()
			}
		})
	}
	nodes.Wait()

	rig.Require(t, rig.Exec(dsn, "INSERT INTO bonafide_versions VALUES (99)"))
	if _, err := pgstore.Open(t.Context(), dsn); err == nil || !strings.Contains(err.Error(), "format version 99") {
		t.Fatalf("opening a newer database: %v", err)
	}
}

func TestPasswordStaysHidden(t *testing.T) {
	for _, dsn := range []string{"postgres://u:hunter2@127.0.0.1:1/db", "postgres://u:hunter2@[/db", "host=127.0.0.1 port=x password = hunter2"} {
		name, _ := pgstore.Describe(dsn)
		if _, err := pgstore.Open(t.Context(), dsn); err == nil || strings.Contains(name+err.Error(), "hunter2") {
			t.Errorf("%q gave %q and %v", dsn, name, err)
		}
	}
}

// A poll finds only what is due, so this takes a notification.
func TestListenerHearsWhichQueueChanged(t *testing.T) {
	t.Parallel()
	f := storetest.NewFixture(t, backend)
	changed := f.Node().QueueChanged(storetest.App)
	heard := rig.Until(time.Minute, func() bool {
		f.OK(f.SetPaused(t.Context(), storetest.App, false, time.Now()))
		select {
		case <-changed:
			return true
		default:
			return false
		}
	})
	f.Equal("heard", heard, true)
}

func TestEndOfADeadNodesLeaseWakesItsQueue(t *testing.T) {
	t.Parallel()
	dsn := newDatabase(t)
	dead := open(t, dsn)
	dead.Add(storetest.Arrival("a", ""))
	dead.Take(1, false)
	dead.OK(dead.Close())
	live := open(t, dsn)
	changed := live.QueueChanged(storetest.App)
	live.OK(rig.Exec(dsn, "UPDATE bonafide_leases SET held_until = now()"))
	live.Await("the lease ran out", changed)
	live.Equal("taken over", storetest.Leased(live.Take(1, false)), "[a]")
}
