package pgstore

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// failureMemory is how long a failed write counts against a store before another is tried.
const failureMemory = 5 * time.Second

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
	if health.Refusing == nil {
		health.Refusing = s.writeFailure(ctx)
	} else if last := s.lastFailure.Load(); last != nil {
		// This may have been its cause, so try as soon as this has gone.
		s.lastFailure.CompareAndSwap(last, &failure{err: last.err})
	}
	return health
}

// writeFailure lasts until an event is stored or a trial works. Events may be hours apart, and the store would look well between them.
func (s *Store) writeFailure(ctx context.Context) error {
	last := s.lastFailure.Load()
	if last == nil {
		return nil
	}
	if time.Since(last.at) < failureMemory {
		return last.err
	}
	_, _, err := s.transact(ctx, []*dedup.Change{trialArrival()}, `ROLLBACK`)
	s.noteWrite(err)
	return err
}

// trialArrival writes to each table that an event does. Its payload is too large for the room left in a page.
func trialArrival() *dedup.Change {
	key, now := dedup.Key{Endpoint: "trial", ID: rand.Text()}, dedup.At(time.Now())
	return &dedup.Change{Key: key, Payload: make([]byte, 16<<10), Edit: func(*dedup.Event) *dedup.Event {
		return &dedup.Event{
			Endpoint: key.Endpoint, ID: key.ID, CreatedAt: now, ReceivedAt: now, TouchedAt: now,
			Payload: dedup.PayloadHeld, Vault: seal.Vault{Sealed: []byte("trial")},
			Deliveries: []dedup.Delivery{{
				Destination: "trial", State: dedup.Pending, Since: now, Attempts: []dedup.Attempt{{Number: 1, At: now}},
			}},
		}
	}}
}
