package pgstore

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// kind is what bonafide_counts counts by.
type kind struct{ endpoint, payload, keyID, deliveries string }

func kindOf(e *dedup.Event) kind {
	states := make(map[string]dedup.State, len(e.Deliveries))
	for _, d := range e.Deliveries {
		states[escape(d.Destination)] = d.State
	}
	deliveries, _ := json.Marshal(states) // strings always encode
	return kind{escape(e.Endpoint), e.Payload.String(), escape(e.KeyID), string(deliveries)}
}

const (
	addCountsSQL = `INSERT INTO bonafide_counts (endpoint, payload, key_id, deliveries, events)
		SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::text[]), unnest($4::text[])::jsonb, unnest($5::bigint[])`

	sumCounts = ` GROUP BY endpoint, payload, key_id, deliveries HAVING sum(events) <> 0`

	readCountsSQL = `SELECT endpoint, payload, key_id, deliveries, sum(events)::bigint FROM bonafide_counts` + sumCounts

	// This leaves alone the kinds that have one row, as those of idle endpoints do.
	foldCountsSQL = `WITH parts AS (
			DELETE FROM bonafide_counts WHERE (SELECT pg_try_advisory_xact_lock('bonafide_counts'::regclass::int, 0))
			AND id = ANY(ARRAY(SELECT unnest(array_agg(id)) FROM bonafide_counts GROUP BY endpoint, payload, key_id, deliveries HAVING count(*) > 1))
			RETURNING *)
		INSERT INTO bonafide_counts (endpoint, payload, key_id, deliveries, events)
		SELECT endpoint, payload, key_id, deliveries, sum(events) FROM parts` + sumCounts
)

// writeCounts adds a row for each kind whose number the writes change, and returns how many those are.
func writeCounts(statements *pgx.Batch, writes []*dedup.Write) (added int) {
	changes := map[kind]int{}
	for _, write := range writes {
		if write.Before != nil {
			changes[kindOf(write.Before)]--
		}
		if write.After != nil {
			changes[kindOf(write.After)]++
		}
	}
	var rows arrays
	for k, events := range changes {
		if events != 0 {
			rows.add(k.endpoint, k.payload, k.keyID, k.deliveries, events)
			added++
		}
	}
	rows.queue(statements, addCountsSQL)
	return added
}

// eachKind calls visit with an example of each kind of event, and how many there are.
func eachKind(statements *pgx.Batch, visit func(example *dedup.Event, events int)) {
	var (
		endpoint, keyID text
		payload         string
		states          map[string]dedup.State
		events          int
	)
	each(statements.Queue(readCountsSQL), func() {
		example := &dedup.Event{Seq: 1, Endpoint: string(endpoint), Payload: payloadState(payload), KeyID: string(keyID)}
		for destination, state := range states {
			example.Deliveries = append(example.Deliveries, dedup.Delivery{Destination: unescape(destination), State: state})
		}
		clear(states)
		visit(example, events)
	}, &endpoint, &payload, &keyID, &states, &events)
}

// Totals implements [dedup.Store].
func (s *Store) Totals(ctx context.Context) (dedup.Totals, error) {
	totals := dedup.NewTotals()
	err := s.send(ctx, func(statements *pgx.Batch) {
		totals = dedup.NewTotals()
		eachKind(statements, totals.Count)
	})
	return totals, err
}

// Count implements [dedup.Store].
func (s *Store) Count(ctx context.Context, query dedup.Query) (int, error) {
	if selectsKinds(query) {
		return s.countKinds(ctx, query)
	}
	where, err := s.filter(ctx, query)
	if err != nil {
		return 0, err
	}
	matches := `SELECT FROM bonafide_events e WHERE ` + where.String()
	if query.Limit > 0 {
		matches += ` LIMIT ` + where.arg(query.Limit)
	}
	var events int
	err = s.search(ctx, func(statements *pgx.Batch) {
		scan(statements.Queue(`SELECT count(*) FROM (`+matches+`) matches`, where.args...), &events)
	})
	return events, err
}

// selectsKinds reports whether a query asks, apart from Before, only what a [kind] tells.
func selectsKinds(q dedup.Query) bool {
	return len(q.Seqs)+len(q.IDs)+len(q.Types)+len(q.Indexes) == 0 &&
		q.Envelope == "" && q.SoleSigner == "" && q.Mode == "" && q.Answers == "" && q.Since == 0 && q.Until == 0 && q.After == 0
}

// countKinds sums the counts, less the events from query.Before on, which are usually the few that have just come.
func (s *Store) countKinds(ctx context.Context, query dedup.Query) (int, error) {
	before := query.Before
	query.Before = 0
	newer, err := s.filter(ctx, query)
	if err != nil {
		return 0, err
	}
	newer.and(`e.seq >= %s`, before)
	var all, excluded int
	err = s.search(ctx, func(statements *pgx.Batch) {
		all = 0
		eachKind(statements, func(example *dedup.Event, events int) {
			if query.Matches(example) {
				all += events
			}
		})
		if before != 0 {
			scan(statements.Queue(`SELECT count(*) FROM bonafide_events e WHERE `+newer.String(), newer.args...), &excluded)
		}
	})
	return all - excluded, err
}
