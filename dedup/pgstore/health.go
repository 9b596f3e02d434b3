package pgstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// failureMemory is how long a failed write counts against a store that has had no other since.
const failureMemory = 10 * time.Second

type failure struct {
	err error
	at  time.Time
}

// noteWrite keeps a write's error for Health, which cannot see every cause for itself: a full disk, a lock, a trigger.
func (s *Store) noteWrite(err error) {
	if err == nil || errors.Is(err, errReadOnly) {
		s.lastFailure.Store(nil)
		return
	}
	s.lastFailure.Store(&failure{err: err, at: time.Now()})
}

const healthSQL = `SELECT current_setting('transaction_read_only')::boolean,
		bool_and(has_table_privilege(name, 'SELECT') AND has_table_privilege(name, 'INSERT')
			AND has_table_privilege(name, 'UPDATE') AND has_table_privilege(name, 'DELETE'))
			AND has_sequence_privilege('bonafide_seq', 'USAGE'),
		sum(pg_total_relation_size(name))::bigint
	FROM unnest('{bonafide_events, bonafide_deliveries, bonafide_attempts, bonafide_payloads, bonafide_backlog,
		bonafide_leases, bonafide_claims, bonafide_counts, bonafide_forgotten, bonafide_settings}'::regclass[]) name`

// Health implements [dedup.Store].
func (s *Store) Health(ctx context.Context) dedup.Health {
	var health dedup.Health
	health.Refusing = s.call(ctx, callTimeout, func(ctx context.Context, conn *pgx.Conn) error {
		var readOnly, privileged bool
		err := roundTrip(ctx, conn, func(statements *pgx.Batch) {
			scan(statements.Queue(healthSQL), &readOnly, &privileged, &health.Size)
		})
		switch {
		case err != nil:
			return err
		case readOnly:
			return errReadOnly
		case !privileged:
			return errNoPrivilege
		default:
			return nil
		}
	})
	last := s.lastFailure.Load()
	if health.Refusing == nil && last != nil && time.Since(last.at) < failureMemory {
		health.Refusing = last.err
	}
	return health
}
