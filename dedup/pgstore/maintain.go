package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// foldAfter is how many rows a node adds to bonafide_counts before it sums them up.
const foldAfter = 200

// A node that is cut off in the middle of a statement is not idle, so none of the
// server's timeouts ends its transaction, and its locks would stay until TCP gave
// up. This ends the transactions that [begin] marked and that are past their idle limit.
const endStalledSQL = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity a
	WHERE datname = current_database() AND usename = session_user AND wait_event_type = 'Client' AND xact_start IS NOT NULL
	AND state_change < clock_timestamp() - interval '1 second' * (
		SELECT max(objid::bigint) FROM pg_locks
		WHERE pid = a.pid AND locktype = 'advisory' AND classid = hashtext('bonafide idle limit')::oid AND objsubid = 2)`

// maintain ends stalled transactions and folds the counts. What fails is tried again a second later.
func (s *Store) maintain() {
	for sleep.For(s.ctx, time.Second) {
		_ = s.send(s.ctx, func(statements *pgx.Batch) { statements.Queue(endStalledSQL) })
		if s.unfolded.Load() >= foldAfter && s.tidy(s.ctx, foldCountsSQL) == nil {
			s.unfolded.Store(0)
		}
	}
}

// Reclaim implements [dedup.Store]. Autovacuum makes the space of deleted rows
// reusable; this clears dead nodes' claims and leases, and the rows that others sum up.
func (s *Store) Reclaim(ctx context.Context, _ dedup.Time) error {
	return s.tidy(ctx,
		`DELETE FROM bonafide_claims WHERE held_until < now() - interval '1 hour'`,
		`DELETE FROM bonafide_leases WHERE held_until < now() - interval '1 hour'`,
		`DELETE FROM bonafide_forgotten WHERE seq < (SELECT max(seq) FROM bonafide_forgotten)`,
		foldCountsSQL)
}

// tidy runs statements whose loss in a crash would do no harm.
func (s *Store) tidy(ctx context.Context, sqls ...string) error {
	return s.send(ctx, func(statements *pgx.Batch) {
		begin(statements, usualIdleLimit, false)
		for _, sql := range sqls {
			statements.Queue(sql)
		}
		statements.Queue(`COMMIT`)
	})
}
