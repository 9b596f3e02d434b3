package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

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

// leaseSQL takes $1 queue, $2 limit, $3 failing limit, $4 ordered, $5 microseconds to hold.
// The lanes are read in turn, and a later one only if the earlier ones fall short.
// OFFSET 0 keeps each test a probe of an index, whatever the statistics say.
const leaseSQL = `WITH due AS (
	SELECT q.* FROM (VALUES (0, $2::int), (1, $2), (2, $3::int)) lanes (lane, most), LATERAL (
		SELECT seq, envelope FROM bonafide_queue q
		WHERE queue = $1 AND lane = lanes.lane AND due <= CASE lanes.lane WHEN 0 THEN 'infinity' ELSE now() END
		AND NOT EXISTS (SELECT FROM bonafide_leases l WHERE l.seq = q.seq AND l.queue = $1 AND l.lease_until > now() OFFSET 0)
		AND (NOT $4 OR envelope IS NULL OR NOT (
			EXISTS (SELECT FROM bonafide_leases l WHERE l.envelope = q.envelope AND l.queue || '' = $1 AND l.lease_until > now() OFFSET 0) OR
			EXISTS (SELECT FROM bonafide_queue o WHERE o.envelope = q.envelope AND o.queue || '' = $1
				AND (o.created_at, o.seq) < (q.created_at, q.seq) OFFSET 0)))
		ORDER BY due, seq LIMIT lanes.most) q
	LIMIT $2
), taken AS (
	INSERT INTO bonafide_leases SELECT seq, $1, envelope, nextval('bonafide_tokens'), clock_timestamp() + $5::bigint * interval '1 microsecond' FROM due
	ON CONFLICT (seq, queue) DO UPDATE SET token = excluded.token, lease_until = excluded.lease_until
	RETURNING seq, token
)
SELECT ` + eventColumns + `, taken.token,
	(SELECT payload FROM bonafide_payloads p WHERE p.seq = e.seq AND length(payload) < 131072)
FROM taken, LATERAL (SELECT * FROM bonafide_events WHERE seq = taken.seq OFFSET 0) e`

// Lease implements [dedup.Store]. Nodes take turns at each queue, but need not
// wait for writes: an attempt's record and its release are one commit.
func (s *Store) Lease(ctx context.Context, request dedup.LeaseRequest) (leases []dedup.Lease, wait time.Duration, err error) {
	var (
		statements pgx.Batch
		r          row
		token      uint64
		payload    []byte
	)
	queue := request.Queue.String()
	statements.Queue(withoutSync)
	statements.Queue(lockQueue, queue)
	each(statements.Queue(leaseSQL, queue, request.Limit, max(0, request.FailingLimit), request.Ordered, request.TTL.Microseconds()), func() error {
		e, err := r.event()
		leases = append(leases, dedup.Lease{Hold: dedup.Hold{Token: token, Destination: request.Queue.Destination}, Event: e, Payload: payload})
		return err
	}, r.targets(&token, &payload)...)
	statements.Queue(`SELECT least($2::interval, min(due) - now()) FROM (VALUES (1), (2)) lanes (lane),
		LATERAL (SELECT due FROM bonafide_queue WHERE queue = $1 AND lane = lanes.lane AND due > now() ORDER BY due LIMIT 1) q`,
		queue, idleWait).QueryRow(func(row pgx.Row) error { return row.Scan(&wait) })
	// Leases that were granted must reach their holder, or they would block until they expire.
	if err := s.send(context.WithoutCancel(ctx), &statements); err != nil {
		return nil, 0, err
	}
	return leases, wait, nil
}
