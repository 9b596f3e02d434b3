package pgstore

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const (
	// idleWait is the wait when no retry is scheduled. A poll finds the end of a dead node's lease.
	idleWait = time.Minute
	// contendedWait follows a lease that was lost to another node.
	contendedWait = 20 * time.Millisecond
	// lookAhead is how far past its limit an ordered lease looks, in each lane.
	lookAhead = 32
)

// Unless they say otherwise, $1 and $2 are the queue's endpoint and destination.
const (
	// ahead selects the delivery that must go just before b in an ordered queue.
	ahead = `SELECT seq FROM bonafide_backlog
		WHERE envelope = b.envelope AND endpoint = $1 AND destination = $2 AND (created_at, seq) < (b.created_at, b.seq)
		ORDER BY created_at DESC, seq DESC LIMIT 1`

	// envelopeLeases selects the live leases of b's envelope.
	envelopeLeases = `SELECT seq FROM bonafide_leases
		WHERE envelope = b.envelope AND endpoint = $1 AND destination = $2 AND held_until > now()`

	unparkAllSQL = `UPDATE bonafide_backlog SET behind = NULL WHERE destination = $2 AND seq = ANY(ARRAY(
		SELECT seq FROM bonafide_backlog WHERE endpoint = $1 AND destination = $2 AND behind IS NOT NULL
		ORDER BY behind LIMIT 1000 FOR UPDATE SKIP LOCKED))`

	// Another node may have leased in an envelope between leaseSQL's snapshot and its lock. This sees that, and yields.
	yieldSQL = `DELETE FROM bonafide_leases b WHERE token = $3 AND (` + envelopeLeases + ` AND seq <> b.seq LIMIT 1) IS NOT NULL`

	// This one takes $1 token, $2 destination, $3 ordered. Large payloads are left for each attempt to fetch.
	leasedSQL = `SELECT ` + eventColumns + `,
			(SELECT payload FROM bonafide_payloads WHERE seq = e.seq AND length(payload) < 131072),
			ARRAY(SELECT (SELECT reached FROM bonafide_deliveries WHERE seq = later.seq AND destination = $2) FROM bonafide_events later
				WHERE envelope = e.envelope AND endpoint = e.endpoint AND created_at > e.created_at
				AND ($3 OR (SELECT replay FROM bonafide_deliveries WHERE seq = e.seq AND destination = $2))) @> '{true}'
		FROM bonafide_events e WHERE seq = ANY(ARRAY(SELECT seq FROM bonafide_leases WHERE token = $1))`

	nextDueSQL = `SELECT least($3::interval, min(due_at) - now()) FROM (VALUES (1), (2)) lanes (lane), LATERAL (
		SELECT due_at FROM bonafide_backlog
		WHERE endpoint = $1 AND destination = $2 AND behind IS NULL AND lane = lanes.lane AND due_at > now()
		ORDER BY due_at LIMIT 1) next`
)

// front selects and locks the first deliveries of a lane that are due and not in flight.
func front(lane dedup.Lane, limit string) string {
	due := "AND due_at <= now()"
	if lane == dedup.LaneFresh {
		due = "" // even if the clock has been set back
	}
	return fmt.Sprintf(`SELECT seq, envelope, created_at FROM bonafide_backlog b
		WHERE endpoint = $1 AND destination = $2 AND behind IS NULL AND lane = %d %s
		AND (SELECT held_until > now() FROM bonafide_leases WHERE seq = b.seq AND destination = $2) IS NOT TRUE
		ORDER BY due_at, seq LIMIT %s FOR UPDATE SKIP LOCKED`, lane, due, limit)
}

// inTurn selects from each lane in turn. A later lane is read only if the earlier ones fall short.
func inTurn(from func(lane dedup.Lane, limit string) string, limit, failingLimit string) string {
	return fmt.Sprintf(`SELECT * FROM (%s) fresh UNION ALL SELECT * FROM (%s) outage UNION ALL SELECT * FROM (%s) failing`,
		from(dedup.LaneFresh, limit), from(dedup.LaneOutage, limit), from(dedup.LaneFailing, failingLimit))
}

func orderedFront(lane dedup.Lane, limit string) string {
	return fmt.Sprintf(`SELECT * FROM (%s) b WHERE (%s) IS NULL AND (%s LIMIT 1) IS NULL LIMIT %s`,
		front(lane, fmt.Sprintf("%s + %d", limit, lookAhead)), ahead, envelopeLeases, limit)
}

// leaseSQL takes $3 limit, $4 failing limit, $5 token, $6 TTL. It returns how many deliveries it chose and could not have.
func leaseSQL(from func(dedup.Lane, string) string, condition string) string {
	return `WITH chosen AS MATERIALIZED (` + inTurn(from, "$3::int", "$4::int") + ` LIMIT $3::int),
		taken AS (
			INSERT INTO bonafide_leases AS l (seq, destination, endpoint, envelope, token, held_until)
			SELECT seq, $2, $1, envelope, $5, clock_timestamp() + $6::interval FROM chosen WHERE ` + condition + `
			ON CONFLICT (seq, destination) DO UPDATE SET token = excluded.token, held_until = excluded.held_until WHERE l.held_until <= now()
			RETURNING seq)
		SELECT (SELECT count(*) FROM chosen) - (SELECT count(*) FROM taken)`
}

var (
	leaseAnySQL     = leaseSQL(front, "true")
	leaseOrderedSQL = leaseSQL(orderedFront,
		`envelope IS NULL OR pg_try_advisory_xact_lock('bonafide_leases'::regclass::int, hashtext($1 || ' ' || $2 || ' ' || envelope))`)

	// parkSQL sets aside the deliveries that wait for an earlier one, so that leases
	// need not step over them. It locks that one, which therefore cannot leave unseen. It takes $3 limit.
	parkSQL = `WITH blocked AS MATERIALIZED (
			SELECT seq, (` + ahead + ` FOR KEY SHARE SKIP LOCKED) AS behind FROM (` + inTurn(front, "$3::int", "$3::int") + `) b)
		UPDATE bonafide_backlog b SET behind = (SELECT behind FROM blocked WHERE seq = b.seq)
		WHERE destination = $2 AND seq = ANY(ARRAY(SELECT seq FROM blocked WHERE behind IS NOT NULL))`
)

// Lease implements [dedup.Store].
func (s *Store) Lease(ctx context.Context, request dedup.LeaseRequest) ([]dedup.Lease, time.Duration, error) {
	var (
		leases      []dedup.Lease
		wait        time.Duration
		moved, lost int64
	)
	endpoint, destination := escape(request.Queue.Endpoint), escape(request.Queue.Destination)
	ticket := dedup.Ticket{Token: newToken(), Destination: request.Queue.Destination}
	args := []any{endpoint, destination, request.Limit, max(0, request.FailingLimit), ticket.Token, request.TTL}

	// Leases that were granted must reach their worker, or they would block until they expire.
	err := s.sendPrepared(context.WithoutCancel(ctx), func(statements *pgx.Batch) {
		leases = nil
		beginGrant(statements)
		if request.Ordered {
			countRows(statements.Queue(parkSQL, endpoint, destination, request.Limit+lookAhead), &moved)
			scan(statements.Queue(leaseOrderedSQL, args...), &lost)
			statements.Queue(yieldSQL, endpoint, destination, ticket.Token)
		} else {
			countRows(statements.Queue(unparkAllSQL, endpoint, destination), &moved)
			scan(statements.Queue(leaseAnySQL, args...), &lost)
		}
		// The backlog's rows are locked by now, so this reads their events as they stand.
		lease := dedup.Lease{Ticket: ticket}
		eachEvent(statements.Queue(leasedSQL, ticket.Token, destination, request.Ordered), func(e *dedup.Event) {
			lease.Event = e
			leases = append(leases, lease)
		}, &lease.Payload, &lease.Superseded)
		scan(statements.Queue(nextDueSQL, endpoint, destination, idleWait), &wait)
		statements.Queue(`COMMIT`)
	})
	switch {
	case err != nil:
		return nil, 0, err
	case moved > 0:
		return leases, 0, nil // there may be more behind those
	case lost > 0:
		return leases, contendedWait, nil
	default:
		return leases, wait, nil
	}
}

func countRows(statement *pgx.QueuedQuery, rows *int64) {
	statement.Exec(func(tag pgconn.CommandTag) error {
		*rows = tag.RowsAffected()
		return nil
	})
}
