package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// A hold that is lost in a crash of the database fences its holder off, so it
// need not wait for the disk.
const withoutSync = `SELECT set_config('synchronous_commit', 'off', true)`

// idleWait bounds the wait for what no notification announces: the end of a dead node's lease.
const idleWait = 2 * time.Second

type claim struct {
	key   dedup.Key
	ttl   time.Duration
	token uint64
	event *dedup.Event
}

// Claim implements [dedup.Store].
func (s *Store) Claim(_ context.Context, key dedup.Key, ttl time.Duration) (dedup.Hold, *dedup.Event, error) {
	c := &claim{key: key, ttl: ttl}
	if err := s.claims.Do(c); err != nil {
		return dedup.Hold{}, nil, err
	}
	if c.token == 0 {
		return dedup.Hold{}, nil, dedup.ErrBusy
	}
	return dedup.Hold{Token: c.token}, c.event, nil
}

func (s *Store) commitClaims(claims []*claim) error {
	first, wanted := map[dedup.Key]*claim{}, columns{blobs(), texts(), numbers()}
	for _, c := range claims {
		if first[c.key] == nil {
			first[c.key] = c
			wanted.add([]byte(c.key.ID), c.key.Endpoint, c.ttl.Microseconds())
		}
	}
	var (
		statements pgx.Batch
		id         []byte
		endpoint   string
		token      uint64
	)
	statements.Queue(withoutSync)
	statements.Queue(lockWrites)
	each(wanted.queue(&statements, `INSERT INTO bonafide_claims AS c
		SELECT id, endpoint, nextval('bonafide_tokens'), clock_timestamp() + ttl * interval '1 microsecond'
		FROM unnest($1::bytea[], $2::text[], $3::bigint[]) u (id, endpoint, ttl)
		ON CONFLICT (id, endpoint) DO UPDATE SET token = excluded.token, lease_until = excluded.lease_until WHERE c.lease_until < clock_timestamp()
		RETURNING id, endpoint, token`), func() error {
		first[dedup.Key{Endpoint: endpoint, ID: string(id)}].token = token
		return nil
	}, &id, &endpoint, &token)
	events := map[dedup.Key]*dedup.Event{}
	loadByKey(&statements, wanted[:2], events)
	err := s.send(s.ctx, &statements)
	for key, c := range first {
		c.event = events[key]
	}
	return err
}

// releaseHolds ends the holds of changes, and notes in held the tokens that were still good.
func releaseHolds(statements *pgx.Batch, changes []*dedup.Change, held map[uint64]bool) {
	claims, leases := columns{blobs(), numbers()}, columns{numbers(), numbers()}
	for _, change := range changes {
		if hold := change.Hold; hold.Destination != "" {
			leases.add(int64(change.Seq), int64(hold.Token))
		} else if hold.Token != 0 {
			claims.add([]byte(change.Key.ID), int64(hold.Token))
		}
	}
	var token uint64
	note := func() error {
		held[token] = true
		return nil
	}
	each(claims.queue(statements, `DELETE FROM bonafide_claims WHERE id = ANY($1) AND token = ANY($2) RETURNING token`), note, &token)
	each(leases.queue(statements, `DELETE FROM bonafide_leases WHERE seq = ANY($1) AND token = ANY($2) RETURNING token`), note, &token)
}

// A delivery that waits for an earlier one of its envelope is parked, ten lanes
// up, so that leases need not step over it. It comes back when it is the earliest.
// OFFSET 0 keeps each test a probe of an index, whatever the statistics say.
const (
	behindAnother = `EXISTS (SELECT FROM bonafide_queue o WHERE o.envelope = q.envelope AND o.queue || '' = $1
		AND (o.created_at, o.seq) < (q.created_at, q.seq) OFFSET 0)`

	// front is the due deliveries of queue $1 that are first in lanes.lane: lanes.most, and some to spare.
	front = `(SELECT seq, envelope, created_at FROM bonafide_queue q
		WHERE queue = $1 AND lane = lanes.lane AND due <= CASE lanes.lane % 10 WHEN 0 THEN 'infinity' ELSE now() END
		AND NOT EXISTS (SELECT FROM bonafide_leases l WHERE l.seq = q.seq AND l.queue = $1 AND l.lease_until > now() OFFSET 0)
		ORDER BY due, seq LIMIT lanes.most + 32) q`

	// parkSQL takes $1 queue, $2 limit.
	parkSQL = `UPDATE bonafide_queue SET lane = lane + 10 WHERE queue || '' = $1 AND seq = ANY(ARRAY(
		SELECT seq FROM (VALUES (0, $2::int), (1, $2), (2, $2)) lanes (lane, most), LATERAL ` + front + ` WHERE ` + behindAnother + `))`

	// unparkSQL takes $1 queues, $2 envelopes.
	unparkSQL = `UPDATE bonafide_queue q SET lane = q.lane - 10 FROM unnest($1::text[], $2::bytea[]) u (queue, envelope),
		LATERAL (SELECT seq, lane FROM bonafide_queue WHERE envelope = u.envelope AND queue || '' = u.queue ORDER BY created_at, seq LIMIT 1) first
		WHERE first.lane >= 10 AND q.seq = first.seq AND q.queue || '' = u.queue`
)

// leaseSQL takes $1 queue, $2 limit, $3 failing limit, $4 ordered, $5 microseconds to hold.
// The lanes are read in turn, and a later one only if the earlier ones fall short.
const leaseSQL = `WITH due AS (
	SELECT q.* FROM (VALUES (10, $2::int), (0, $2), (1, $2), (2, $3::int), (11, $2), (12, $3)) lanes (lane, most), LATERAL (
		SELECT seq, envelope FROM ` + front + `
		WHERE NOT $4 OR envelope IS NULL OR NOT (` + behindAnother + ` OR
			EXISTS (SELECT FROM bonafide_leases l WHERE l.envelope = q.envelope AND l.queue || '' = $1 AND l.lease_until > now() OFFSET 0))
		LIMIT CASE WHEN $4 AND lanes.lane >= 10 THEN 0 ELSE lanes.most END) q
	LIMIT $2
), taken AS (
	INSERT INTO bonafide_leases SELECT seq, $1, envelope, nextval('bonafide_tokens'), clock_timestamp() + $5::bigint * interval '1 microsecond' FROM due
	ON CONFLICT (seq, queue) DO UPDATE SET token = excluded.token, lease_until = excluded.lease_until
	RETURNING seq, token
)
SELECT ` + eventColumns + `, taken.token,
	(SELECT payload FROM bonafide_payloads p WHERE p.seq = e.seq AND length(payload) < 131072),
	CASE WHEN $4 THEN ARRAY(SELECT (SELECT class FROM bonafide_classes WHERE id = later.class) FROM
		(SELECT DISTINCT class FROM bonafide_events WHERE envelope = e.envelope AND created_at > e.created_at) later) END
FROM taken, LATERAL (SELECT * FROM bonafide_events WHERE seq = taken.seq OFFSET 0) e`

// Lease implements [dedup.Store]. Nodes take turns at each queue, but need not
// wait for writes: an attempt's record and its release are one commit.
func (s *Store) Lease(ctx context.Context, request dedup.LeaseRequest) (leases []dedup.Lease, wait time.Duration, err error) {
	var (
		statements pgx.Batch
		r          row
		token      uint64
		payload    []byte
		later      [][]byte
		parked     bool
	)
	queue := request.Queue.String()
	statements.Queue(withoutSync)
	statements.Queue(lockQueue, queue)
	if request.Ordered {
		statements.Queue(lockWrites) // or a delivery could be parked just as the one ahead of it leaves
		statements.Queue(parkSQL, queue, request.Limit).Exec(func(tag pgconn.CommandTag) error {
			parked = tag.RowsAffected() > 0
			return nil
		})
	}
	each(statements.Queue(leaseSQL, queue, request.Limit, max(0, request.FailingLimit), request.Ordered, request.TTL.Microseconds()), func() error {
		e, err := r.event()
		leases = append(leases, dedup.Lease{
			Hold: dedup.Hold{Token: token, Destination: request.Queue.Destination}, Event: e, Payload: payload, Later: decodeClasses(later),
		})
		return err
	}, r.targets(&token, &payload, &later)...)
	statements.Queue(`SELECT least($2::interval, min(due) - now()) FROM (VALUES (1), (2)) lanes (lane),
		LATERAL (SELECT due FROM bonafide_queue WHERE queue = $1 AND lane = lanes.lane AND due > now() ORDER BY due LIMIT 1) q`,
		queue, idleWait).QueryRow(func(row pgx.Row) error { return row.Scan(&wait) })
	// Leases that were granted must reach their holder, or they would block until they expire.
	if err := s.send(context.WithoutCancel(ctx), &statements); err != nil {
		return nil, 0, err
	}
	if parked {
		wait = 0 // there may be more behind those
	}
	return leases, wait, nil
}
