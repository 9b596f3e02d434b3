package pgstore_test

import (
	"bytes"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/pgstore"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func opener(t *testing.T, dsn string) func() dedup.Store {
	return func() dedup.Store {
		store, err := pgstore.Open(t.Context(), dsn)
		rig.Require(t, err)
		return store
	}
}

func open(t *testing.T, dsn string) *storetest.Fixture {
	return storetest.NewFixture(t, storetest.Backend{New: func(t *testing.T) func() dedup.Store { return opener(t, dsn) }})
}

func value(t *testing.T, dsn, sql string) string {
	t.Helper()
	text, err := rig.Value[string](dsn, "SELECT ("+sql+")::text")
	rig.Require(t, err)
	return text
}

func refused(t *testing.T, err error, remedy string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), remedy) {
		t.Fatalf("got %v, want an error with %q", err, remedy)
	}
}

// exercise makes every kind of write.
func exercise(f *storetest.Fixture) {
	ctx := f.Context()
	for _, id := range []string{"first", "second"} {
		f.Equal("a new event", f.Add(storetest.Arrival(id, "env")), dedup.Scheduled)
	}
	f.Answer(f.Take(9, true)[0], 204, 0)
	f.Answer(f.Take(9, true)[0], 500, -1)
	passing := storetest.Arrival("passing", "")
	claim, _, err := f.Claim(ctx, passing.Key, time.Minute)
	f.OK(err)
	f.OK(f.Forwarded(ctx, passing, claim, dedup.Attempt{Status: 204}, nil))
	f.OK(f.SetPaused(ctx, storetest.App, false, time.Now()))
	_, forgotten, err := f.Prune(ctx, time.Hour, time.Now().AddDate(1, 0, 0))
	f.OK(err)
	f.Equal("forgotten", forgotten, 2)
	f.OK(f.Health(ctx).Refusing)
}

func TestTablesAnswerPlainSQLAndCanBePublished(t *testing.T) {
	t.Parallel()
	dsn := newDatabase(t)
	rig.Require(t, rig.Exec(dsn, "CREATE PUBLICATION everything FOR ALL TABLES"))
	f := open(t, dsn)
	exercise(f)
	f.Equal("the failed delivery", value(t, dsn, `SELECT concat_ws(' ', id, type, destination, status, received_at > now() - interval '1 hour')
		FROM bonafide_deliveries d JOIN bonafide_events USING (seq) JOIN bonafide_attempts USING (seq, destination) WHERE d.state = 'failed'`),
		"second envelope.completed app 500 t")
	f.Equal("tables without a primary key", value(t, dsn, `SELECT count(*) FROM pg_class c WHERE relname LIKE 'bonafide%' AND relkind = 'r'
		AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)`), 0)
	f.Equal("rows that forgotten events left", value(t, dsn, `SELECT count(*) FROM (SELECT seq FROM bonafide_deliveries UNION SELECT seq FROM bonafide_attempts
		UNION SELECT seq FROM bonafide_payloads UNION SELECT seq FROM bonafide_backlog EXCEPT SELECT seq FROM bonafide_events) orphans`), 0)
	head, err := f.Head(t.Context())
	f.OK(err)
	f.Equal("the head, though the last event is forgotten", head, dedup.Head{Last: 3, Settled: 3})
}

func TestReadOnlyDatabase(t *testing.T) {
	t.Parallel()
	dsn := newDatabase(t)
	f, database := open(t, dsn), value(t, dsn, "current_database()")
	f.OK(rig.Exec(dsn, "ALTER DATABASE "+database+" SET default_transaction_read_only = on"))
	f.Reopen()
	refused(t, f.Health(t.Context()).Refusing, "point the connection string at the primary")
	_, err := f.Accept(t.Context(), storetest.Arrival("refused", ""), nil)
	refused(t, err, "read-only")
	f.Equal("it can still be read", len(f.Find(dedup.Query{})), 0)

	f.OK(rig.Exec(dsn, "BEGIN READ WRITE; ALTER DATABASE "+database+" RESET ALL; COMMIT"))
	f.Equal("it recovers", rig.Until(time.Minute, func() bool { return f.Health(t.Context()).Refusing == nil }), true)
	exercise(f)
}

func TestAFailingWriteRefusesUntilOneWouldWork(t *testing.T) {
	t.Parallel()
	dsn := newDatabase(t)
	f := open(t, dsn)
	afterTrial := func() error {
		f.Store.(*pgstore.Store).AgeFailure()
		return f.Health(t.Context()).Refusing
	}
	for i, table := range []string{"bonafide_events", "bonafide_payloads", "bonafide_backlog"} {
		f.OK(rig.Exec(dsn, "ALTER TABLE "+table+" ADD CONSTRAINT nothing_fits CHECK (false) NOT VALID"))
		_, err := f.Accept(t.Context(), storetest.Arrival(table, ""), []string{"other"})
		refused(t, err, "nothing_fits")
		refused(t, f.Health(t.Context()).Refusing, "nothing_fits")
		f.OK(f.Release(t.Context(), dedup.Key{ID: "a write that stores no event"}, 0, dedup.Ticket{}))
		refused(t, afterTrial(), "nothing_fits")

		f.OK(rig.Exec(dsn, "ALTER TABLE "+table+" DROP CONSTRAINT nothing_fits"))
		f.OK(afterTrial())
		f.Equal("events after the trials", value(t, dsn, "SELECT count(*) FROM bonafide_events"), i)
		f.Add(storetest.Arrival(table, ""))
	}
}

func TestMissingTablesHaveARemedy(t *testing.T) {
	t.Parallel()
	dsn := newDatabase(t)
	f := open(t, dsn)
	f.OK(rig.Exec(dsn, "ALTER TABLE bonafide_counts RENAME TO elsewhere"))
	refused(t, f.Health(t.Context()).Refusing, "put the bonafide_* tables back")
	f.OK(rig.Exec(dsn, "ALTER TABLE elsewhere RENAME TO bonafide_counts"))
	exercise(f)
}

// newRole makes a role with no rights, and returns its name and its way to the database.
func newRole(t *testing.T, dsn string) (role, roleDSN string) {
	role = "role_of_" + value(t, dsn, "current_database()")
	rig.Require(t, rig.Exec(dsn, "CREATE ROLE "+role+" LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC"))
	address, err := url.Parse(dsn)
	rig.Require(t, err)
	address.User = url.User(role)
	return role, address.String()
}

func TestOwnSchemaAndLeastPrivileges(t *testing.T) {
	t.Parallel()
	dsn := newDatabase(t) + "&search_path=webhooks"
	role, roleDSN := newRole(t, dsn)
	_, err := pgstore.Open(t.Context(), dsn)
	refused(t, err, "create the schema")
	rig.Require(t, rig.Exec(dsn, "CREATE SCHEMA webhooks; GRANT USAGE ON SCHEMA webhooks TO "+role))
	_, err = pgstore.Open(t.Context(), roleDSN)
	refused(t, err, "connect once as a role")
	open(t, dsn)
	_, err = pgstore.Open(t.Context(), roleDSN)
	refused(t, err, "grant it SELECT")

	rig.Require(t, rig.Exec(dsn, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA webhooks TO "+role))
	f := open(t, roleDSN)
	refused(t, f.Health(t.Context()).Refusing, "bonafide_seq")
	f.OK(rig.Exec(dsn, "GRANT USAGE, UPDATE ON ALL SEQUENCES IN SCHEMA webhooks TO "+role))
	exercise(f)
	f.Equal("schemas in use", value(t, dsn, "SELECT DISTINCT relnamespace::regnamespace FROM pg_class WHERE relname LIKE 'bonafide%'"), "webhooks")
}

func behindBouncer(t *testing.T, connections int) string {
	dsn := newDatabase(t)
	bouncer, pooled, err := server.StartBouncer(dsn, connections)
	rig.Require(t, err)
	t.Cleanup(bouncer.Kill)
	return pooled
}

func TestConformanceThroughPgBouncer(t *testing.T) {
	t.Parallel()
	storetest.Run(t, storetest.Backend{
		Shared: true,
		New:    func(t *testing.T) func() dedup.Store { return opener(t, behindBouncer(t, 3)) },
		// What these prove is the same through a pooler.
		Omit: []string{
			"ListsAsModel", "LongLine", "LargestBody", "Merge", "BackupCrossesErasure",
			"Encryption", "ClockJump", "CommandsWithdraw", "OperatorCrossesFlight",
		},
	})
}

func TestPgBouncerConnectionIsLeftAsFound(t *testing.T) {
	t.Parallel()
	dsn := behindBouncer(t, 1)
	const state = `SELECT concat_ws(' ', pg_backend_pid(), (SELECT md5(string_agg(setting, ' ' ORDER BY name)) FROM pg_settings),
		(SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_listening_channels()),
		(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()))`
	before := value(t, dsn, state)
	f, other := open(t, dsn), open(t, dsn)
	changed := other.Changed()
	exercise(f)
	f.Await("the other node looks for changes", changed)
	f.Equal("the server connection", value(t, dsn, state), before)
}

// A logical replica gets the rows, and not the sequence.
func TestSequenceBehindItsTable(t *testing.T) {
	t.Parallel()
	dsn := newDatabase(t)
	f := open(t, dsn)
	f.Add(storetest.Arrival("a", ""))
	f.Add(storetest.Arrival("b", ""))
	f.OK(rig.Exec(dsn, "ALTER SEQUENCE bonafide_seq RESTART"))
	f.Add(storetest.Arrival("c", ""))
	f.Equal("waiting", storetest.Leased(f.Take(9, false)), "[a b c]")
}

func TestNodeCutOffWithLocksTaken(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup // each mostly waits, so they do so together
	for name, passed := range map[string]func(chunk []byte) int{
		"between statements": func([]byte) int { return 0 },
		"within a statement": func(chunk []byte) int { return len(chunk) / 2 },
		"before the commit":  func(chunk []byte) int { return bytes.LastIndex(chunk, []byte("stmt_")) },
	} {
		cases.Go(func() { t.Run(name, func(t *testing.T) { cutOff(t, passed) }) })
	}
	cases.Wait()
}

func cutOff(t *testing.T, passed func(chunk []byte) int) {
	ctx, dsn := t.Context(), newDatabase(t)
	link, err := rig.NewLink(dsn, 0)
	rig.Require(t, err)
	healthy, sick := open(t, dsn), open(t, link.DSN)
	t.Cleanup(link.Close)
	head := func() dedup.Head {
		head, err := healthy.Head(ctx)
		healthy.OK(err)
		return head
	}

	// Another application's transaction, which must neither stop cursors nor be ended with the sick node's.
	other, err := pgx.Connect(ctx, dsn)
	healthy.OK(err)
	defer other.Close(ctx)
	_, err = other.Exec(ctx, "BEGIN; CREATE TABLE theirs (n int); SELECT pg_advisory_xact_lock(1, 1)")
	healthy.OK(err)

	link.CutWhen(func(chunk []byte) (int, bool) { return passed(chunk), bytes.Contains(chunk, []byte("env_sick")) })
	failed := make(chan error, 1)
	go func() {
		_, err := sick.Accept(ctx, storetest.Arrival("contested", "env_sick"), nil)
		failed <- err
	}()
	healthy.Equal("cut", rig.Until(time.Minute, link.IsCut), true)

	healthy.Add(storetest.Arrival("unrelated", ""))
	meanwhile := head()
	const stillOpen = `SELECT count(*) > 0 FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE datname = current_database() AND relation = 'bonafide_seq'::regclass AND mode = 'RowExclusiveLock' AND wait_event_type = 'Client'`
	if value(t, dsn, stillOpen) == "true" { // on a slow machine it may have been ended by now
		healthy.Equal("the head, while a lower seq may yet commit", meanwhile, dedup.Head{Last: 2, Settled: 0})
	}

	healthy.Equal("the sender's retry", healthy.AddWithRetries(storetest.Arrival("contested", "")), dedup.Scheduled)
	last := healthy.Get("contested").Seq
	healthy.Equal("the head afterwards", head(), dedup.Head{Last: last, Settled: last})
	_, err = other.Exec(ctx, "COMMIT")
	healthy.OK(err)

	link.Mend()
	refused(t, <-failed, "PostgreSQL")
	sick.Equal("once the cut is mended", sick.AddWithRetries(storetest.Arrival("contested", "")), dedup.Waiting)
}

func TestATypeWithinASpanIsFoundInItsIndex(t *testing.T) {
	t.Parallel()
	ctx, dsn := t.Context(), newDatabase(t)
	f := open(t, dsn)
	f.OK(rig.Exec(dsn, `INSERT INTO bonafide_events (seq, endpoint, id, type, test_mode, size, signed_by, received_at, duplicates, state, payload)
		SELECT n, 'default', n, 'type.' || n % 4, false, 0, '{}', to_timestamp(n), 0, 'ignored', 'pruned' FROM generate_series(1, 5000) n;
		ANALYZE bonafide_events`))
	conn, err := pgx.Connect(ctx, dsn)
	f.OK(err)
	defer conn.Close(ctx)
	for newestFirst, first := range map[bool]int{false: 1001, true: 3997} {
		query := dedup.Query{
			Types: event.Patterns{"type.1"}, Since: dedup.At(time.Unix(1000, 0)), Until: dedup.At(time.Unix(4000, 0)), Limit: 5, NewestFirst: newestFirst,
		}
		f.Equal("the first seq", f.Find(query)[0].Seq, first)
		sql, args, err := pgstore.ListSQL(f.Store.(*pgstore.Store), ctx, query)
		f.OK(err)
		var plan string
		f.OK(conn.QueryRow(ctx, "EXPLAIN (ANALYZE, FORMAT YAML) "+sql, args...).Scan(&plan))
		if !strings.Contains(plan, "bonafide_events_by_type") || regexp.MustCompile(`Rows Removed by Filter: [1-9]`).MatchString(plan) {
			t.Errorf("it reads rows that it does not need:\n%s", plan)
		}
	}
}

func TestCountsAreFolded(t *testing.T) {
	t.Parallel()
	dsn := newDatabase(t)
	f := open(t, dsn)
	for i := range 250 {
		f.Add(storetest.Arrival(fmt.Sprint(i), ""))
	}
	folded := func() bool { return value(t, dsn, "SELECT count(*) <= 51 FROM bonafide_counts") == "true" }
	f.Equal("folded", rig.Until(time.Minute, folded), true)
	waiting, err := f.Count(t.Context(), dedup.Query{States: []dedup.State{dedup.Pending}, Before: 241})
	f.OK(err)
	f.Equal("counted", waiting, 240)
}
