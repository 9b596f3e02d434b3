package pgstore

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

func newToken() uint64 { return 1 + rand.Uint64N(math.MaxInt64) }

type claim struct {
	key   dedup.Key
	ttl   time.Duration
	token uint64
	event *dedup.Event
}

// Claim implements [dedup.Store].
func (s *Store) Claim(_ context.Context, key dedup.Key, ttl time.Duration) (dedup.Ticket, *dedup.Event, error) {
	c := &claim{key: key, ttl: ttl}
	if err := s.claims.Do(c); err != nil {
		return dedup.Ticket{}, nil, err
	}
	if c.token == 0 {
		return dedup.Ticket{}, nil, dedup.ErrBusy
	}
	return dedup.Ticket{Token: c.token}, c.event, nil
}

const claimSQL = `INSERT INTO bonafide_claims AS c (endpoint, id, token, held_until)
	SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::bigint[]), clock_timestamp() + unnest($4::interval[])
	ON CONFLICT (id, endpoint) DO UPDATE SET token = excluded.token, held_until = excluded.held_until
		WHERE c.held_until < clock_timestamp()
	RETURNING endpoint, id, token`

func (s *Store) commitClaims(claims []*claim) error {
	var (
		ids    keys
		wanted arrays
	)
	first := map[dedup.Key]*claim{}
	for _, c := range claims {
		if first[c.key] == nil {
			first[c.key] = c
			ids.addKey(c.key)
			wanted.add(escape(c.key.Endpoint), escape(c.key.ID), newToken(), c.ttl)
		}
	}
	err := s.sendPrepared(s.ctx, func(statements *pgx.Batch) {
		var (
			key   dedup.Key
			token uint64
		)
		beginGrant(statements)
		ids.queue(statements, lockKeysSQL)
		each(wanted.queue(statements, claimSQL), func() { first[key].token = token }, (*text)(&key.Endpoint), (*text)(&key.ID), &token)
		stored := ids.queue(statements, `SELECT `+eventColumns+` FROM bonafide_events e WHERE seq = ANY(ARRAY(`+seqsOfKeys+`))`)
		eachEvent(stored, func(e *dedup.Event) { first[e.Key()].event = e })
		statements.Queue(`COMMIT`)
	})
	if err != nil { // a success does not show that events can be stored
		s.noteWrite(err)
	}
	return err
}
