package pgstore

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

// List implements [dedup.Store].
func (s *Store) List(ctx context.Context, query dedup.Query) ([]*dedup.Event, error) {
	sql, args, err := s.listSQL(ctx, query)
	if err != nil {
		return nil, err
	}
	var events []*dedup.Event
	err = s.search(ctx, func(statements *pgx.Batch) {
		events = nil
		eachEvent(statements.Queue(sql, args...), func(e *dedup.Event) { events = append(events, e) })
	})
	return events, err
}

func (s *Store) listSQL(ctx context.Context, query dedup.Query) (sql string, args []any, err error) {
	where, err := s.filter(ctx, query)
	if err != nil {
		return "", nil, err
	}
	direction := ` ASC`
	if query.NewestFirst {
		direction = ` DESC`
	}
	order := `seq` + direction
	if len(where.types) == 1 && query.Since != 0 {
		// The same order, which only the index by type gives. That has the times, whereas
		// by the primary key the planner would read every row on its way to the span.
		order = `type` + direction + `, ` + order
	}
	page := `SELECT * FROM bonafide_events e WHERE ` + where.String() + ` ORDER BY ` + order + ` LIMIT ` + where.arg(query.Limit)
	return `SELECT ` + eventColumns + ` FROM (` + page + `) e ORDER BY seq` + direction, where.args, nil
}

// conditions is a WHERE clause on bonafide_events e, with its arguments.
type conditions struct {
	terms []string
	args  []any
	// types are the stored types that it selects, if it selects by type.
	types []string
}

// arg adds an argument, and returns its placeholder.
func (c *conditions) arg(value any) string {
	c.args = append(c.args, value)
	return "$" + strconv.Itoa(len(c.args))
}

// and adds a term, with a %s for each of values.
func (c *conditions) and(term string, values ...any) {
	placeholders := make([]any, len(values))
	for i, value := range values {
		placeholders[i] = c.arg(value)
	}
	c.terms = append(c.terms, fmt.Sprintf(term, placeholders...))
}

func (c *conditions) String() string {
	if len(c.terms) == 0 {
		return "true"
	}
	return strings.Join(c.terms, " AND ")
}

// filter is [dedup.Query.Matches] in SQL.
func (s *Store) filter(ctx context.Context, q dedup.Query) (*conditions, error) {
	where := new(conditions)
	if len(q.Types) > 0 {
		types, err := s.storedTypes(ctx, q.Types)
		if err != nil {
			return nil, err
		}
		where.types = types
		where.and(`e.type = ANY(%s)`, types)
	}
	where.names(q)
	where.progress(q)
	where.bounds(q)
	return where, nil
}

func (c *conditions) names(q dedup.Query) {
	if len(q.Seqs) > 0 {
		c.and(`e.seq = ANY(%s)`, q.Seqs)
	}
	if len(q.IDs) > 0 {
		c.and(`e.id = ANY(%s)`, escapeAll(q.IDs))
	}
	if q.Endpoint != "" {
		c.and(`e.endpoint = %s`, escape(q.Endpoint))
	}
	if q.Envelope != "" {
		c.and(`e.envelope = %s`, escape(q.Envelope))
	}
	if q.Mode != event.Either {
		c.and(`e.test_mode = %s`, q.Mode == event.Test)
	}
	if q.SoleSigner != "" {
		c.and(`e.signed_by = %s`, []string{escape(q.SoleSigner)})
	}
	if len(q.Indexes) > 0 {
		hashes := make([]string, len(q.Indexes))
		for i, index := range q.Indexes {
			hashes[i] = hex.EncodeToString(index)
		}
		// As an array, so that the planner does not walk through the events in the hope of meeting these.
		c.and(`e.seq = ANY(ARRAY(SELECT seq FROM bonafide_payloads WHERE external_id_hash = ANY(%s)))`, hashes)
	}
}

func (c *conditions) progress(q dedup.Query) {
	if q.Finished {
		c.and(`e.state NOT IN ('pending', 'failed')`)
	}
	if q.Unfinished {
		c.and(`e.state IN ('pending', 'failed')`)
	}
	if len(q.Payloads) > 0 {
		names := make([]string, len(q.Payloads))
		for i, state := range q.Payloads {
			names[i] = state.String()
		}
		c.and(`e.payload = ANY(%s)`, names)
	}
	if q.Destination != "" {
		c.and(`e.seq IN (SELECT seq FROM bonafide_deliveries WHERE destination = %s)`, escape(q.Destination))
	}
	if len(q.States) > 0 {
		c.states(q)
	}
	if q.Answers != "" {
		c.answers(q)
	}
}

// answers adds that one delivery has the query's destination, state and last answer.
func (c *conditions) answers(q dedup.Query) {
	term := `a.error IS NOT NULL`
	if q.Answers != dedup.NoAnswer {
		lowest, highest := q.Answers.Statuses()
		term = `a.error IS NULL AND a.status BETWEEN ` + c.arg(lowest) + ` AND ` + c.arg(highest)
	}
	if q.Destination != "" {
		term += ` AND d.destination = ` + c.arg(escape(q.Destination))
	}
	if len(q.States) > 0 {
		term += ` AND d.state ` + c.among(q.States)
	}
	c.and(`e.seq IN (SELECT seq FROM bonafide_deliveries d JOIN bonafide_attempts a USING (seq, destination) WHERE a.number = d.tries AND ` + term + `)`)
}

// states adds that one of the query's states selects the event.
func (c *conditions) states(q dedup.Query) {
	var ofEvent, ofDelivery []dedup.State
	for _, state := range q.States {
		// An event is pending exactly if one of its deliveries is.
		if state == dedup.Erased || (q.Destination == "" && (state == dedup.Ignored || state == dedup.Pending)) {
			ofEvent = append(ofEvent, state)
		} else {
			ofDelivery = append(ofDelivery, state)
		}
	}
	var either []string
	if len(ofEvent) > 0 {
		either = append(either, `e.state `+c.among(ofEvent))
	}
	if len(ofDelivery) > 0 {
		deliveries := `SELECT seq FROM bonafide_deliveries WHERE state ` + c.among(ofDelivery)
		if q.Endpoint != "" {
			deliveries += ` AND endpoint = ` + c.arg(escape(q.Endpoint))
		}
		if q.Destination != "" {
			deliveries += ` AND destination = ` + c.arg(escape(q.Destination))
		}
		term := `e.state <> 'erased' AND e.seq IN (` + deliveries + `)`
		if !slices.Contains(ofDelivery, dedup.Delivered) {
			// The planner takes them to be spread evenly, and would walk through all that came before the first.
			term += ` AND e.seq >= (` + deliveries + ` ORDER BY seq LIMIT 1)`
		}
		either = append(either, term)
	}
	if !slices.Contains(q.States, dedup.Delivered) {
		c.and(`e.state <> 'delivered'`) // which follows from the rest, and has an index
	}
	c.and(`(` + strings.Join(either, ` OR `) + `)`)
}

// among compares with a single state by =, since only then does an index give its rows in order of seq.
func (c *conditions) among(states []dedup.State) string {
	if len(states) == 1 {
		return `= ` + c.arg(escape(string(states[0])))
	}
	return `= ANY(` + c.arg(escapeAll(states)) + `)`
}

func (c *conditions) bounds(q dedup.Query) {
	if q.Since != 0 {
		c.and(`e.received_at >= %s`, instant(q.Since))
	}
	if q.Until != 0 && q.Since != 0 {
		c.and(`e.received_at < %s`, instant(q.Until)) // which an index can test
	} else if q.Until != 0 {
		c.and(`(e.received_at < %s OR e.received_at IS NULL)`, instant(q.Until))
	}
	if q.After != 0 {
		c.and(`e.seq > %s`, q.After)
	}
	if q.Before != 0 {
		c.and(`e.seq < %s`, q.Before)
	}
}

// This steps through the index from each type to the next.
const typesSQL = `WITH RECURSIVE types (type) AS (
		SELECT min(type) FROM bonafide_events
		UNION ALL
		SELECT (SELECT min(type) FROM bonafide_events WHERE type > types.type) FROM types WHERE type IS NOT NULL)
	SELECT type FROM types WHERE type IS NOT NULL`

// storedTypes returns the types that patterns select, escaped. SQL has no patterns of quite their meaning.
func (s *Store) storedTypes(ctx context.Context, patterns event.Patterns) ([]string, error) {
	selected := []string{}
	err := s.search(ctx, func(statements *pgx.Batch) {
		var stored string
		each(statements.Queue(typesSQL), func() {
			if patterns.Match(unescape(stored)) {
				selected = append(selected, stored)
			}
		}, &stored)
	})
	return selected, err
}

const payloadsSQL = `SELECT (SELECT payload FROM bonafide_payloads WHERE seq = wanted.seq)
	FROM unnest($1::bigint[]) WITH ORDINALITY wanted (seq, position) ORDER BY position`

// Payloads implements [dedup.Store].
func (s *Store) Payloads(ctx context.Context, seqs ...uint64) ([][]byte, error) {
	var payloads [][]byte
	err := s.send(ctx, func(statements *pgx.Batch) {
		payloads = nil
		var payload []byte
		each(statements.Queue(payloadsSQL, seqs), func() { payloads = append(payloads, payload) }, &payload)
	})
	return payloads, err
}
