package pgstore_test

import (
	"bytes"
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/internal/positional"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/pgstore"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

func format1Database(t *testing.T, changes string) string {
	dsn := newDatabase(t)
	dump, err := os.ReadFile(rig.Path("e2e", "testdata", "formats", "1", "postgres.sql"))
	rig.Require(t, err)
	rig.Require(t, rig.Exec(dsn, string(dump)))
	rig.Require(t, rig.Exec(dsn, changes))
	return dsn
}

func openUpgraded(t *testing.T, dsn string) *storetest.Fixture {
	store := opener(t, dsn)()
	t.Cleanup(func() { _ = store.Close() })
	keys, err := seal.NewKeys("a key that opens only these test fixtures")
	rig.Require(t, err)
	ledger, err := dedup.NewLedger(t.Context(), store, keys)
	rig.Require(t, err)
	f := &storetest.Fixture{T: t, Ledger: ledger, Store: store}
	f.Equal("events", value(t, dsn, "SELECT string_agg(concat_ws(' ', seq, id, state), ', ' ORDER BY seq) FROM bonafide_events"),
		"1 evt_delivered delivered, 2 evt_failed failed, 3 evt_erased erased, 4 evt_encrypted pending, 5 evt_journaled pending")
	f.Equal("a body", f.Body("evt_journaled"), "not UTF-8: \xff")
	return f
}

func TestUpgradeKeepsEverything(t *testing.T) {
	t.Parallel()
	dsn := format1Database(t, `UPDATE bonafide_head SET seq = 40;
		INSERT INTO bonafide_leases VALUES (4, 'default/app', NULL, 7, now() + interval '1 hour');
		INSERT INTO bonafide_claims VALUES ('claimed', 'default', 8, now() + interval '1 hour')`)
	records, err := rig.Value[[][]byte](dsn, "SELECT array_agg(record ORDER BY seq) FROM bonafide_events")
	rig.Require(t, err)
	role, roleDSN := newRole(t, dsn)
	rig.Require(t, rig.Exec(dsn, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO "+role+"; CREATE SCHEMA earlier"))

	var nodes sync.WaitGroup
	for range 4 {
		nodes.Go(func() {
			store, err := pgstore.Open(t.Context(), dsn+"&search_path=earlier,public")
			if err != nil {
				t.Error(err)
				return
			}
			_ = store.Close()
		})
	}
	nodes.Wait()

	f, ctx := openUpgraded(t, roleDSN), t.Context()
	want := dedup.NewTotals()
	for i, e := range f.Find(dedup.Query{}) {
		var old positional.Event
		f.OK(codec.Decode(records[i], &old))
		e.Vault = seal.Vault{}
		f.Equal(e.ID, *e, *old.Event())
		want.Count(e, +1)
	}
	totals, err := f.Totals(ctx)
	f.OK(err)
	f.Equal("totals", totals, want)
	f.Equal("while paused", storetest.Leased(f.Take(9, false)), "[]")
	f.OK(f.SetPaused(ctx, storetest.App, false, time.Now()))
	f.Equal("not in flight", storetest.Leased(f.Take(9, false)), "[evt_journaled]")
	_, _, err = f.Claim(ctx, dedup.Key{Endpoint: "default", ID: "claimed"}, time.Minute)
	f.Equal("a claim", err, dedup.ErrBusy)
	f.Add(storetest.Arrival("next", ""))
	f.Equal("the next seq", f.Get("next").Seq, 41)

	// Each of a format 1 node's transactions that write has one of these.
	for _, sql := range []string{
		`SELECT seq FROM bonafide_head`,
		`SELECT seq FROM bonafide_queue`,
		`SELECT e.record FROM bonafide_events e`,
		`DELETE FROM bonafide_settings WHERE name = 'traffic'`,
		`DELETE FROM bonafide_claims WHERE lease_until < now()`,
	} {
		refused(t, rig.Exec(dsn, sql), "does not exist")
	}
	f.Equal("the version, which it checks at its start", value(t, dsn, "SELECT max(version) FROM bonafide_versions"), 2)
}

func TestUpgradeOfDamagedRows(t *testing.T) {
	t.Parallel()
	f := openUpgraded(t, format1Database(t, `UPDATE bonafide_events SET record = 'noise' WHERE seq IN (3, 5);
		UPDATE bonafide_payloads SET vault = 'noise' WHERE seq = 2`))
	opened, err := f.Open(t.Context(), f.Get("evt_failed"), nil)
	f.OK(err)
	f.Equal("the event with a damaged vault", opened.Event.Payload, dedup.PayloadDamaged)
}

func TestInterruptedUpgrade(t *testing.T) {
	t.Parallel()
	dsn := format1Database(t, "SELECT")
	link, err := rig.NewLink(dsn, 0)
	rig.Require(t, err)
	link.CutWhen(func(chunk []byte) (int, bool) { return 0, bytes.Contains(chunk, []byte("DROP TABLE")) })
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		rig.Until(time.Minute, link.IsCut)
		link.Close()
		cancel()
	}()
	_, err = pgstore.Open(ctx, link.DSN)
	refused(t, err, "PostgreSQL")
	if records := value(t, dsn, "SELECT count(record) FROM bonafide_events"); records != "5" {
		t.Fatalf("%s records of format 1 are left", records)
	}
	openUpgraded(t, dsn)
}
