package pgstore

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// eventColumns are what a row needs of bonafide_events e.
const eventColumns = `e.seq, e.record,
	(SELECT vault FROM bonafide_payloads p WHERE p.seq = e.seq),
	(SELECT class FROM bonafide_classes c WHERE c.id = e.class)`

// row is an event as it is scanned.
type row struct {
	seq                  uint64
	record, vault, class []byte
}

func (r *row) targets(more ...any) []any {
	return append([]any{&r.seq, &r.record, &r.vault, &r.class}, more...)
}

// event decodes the row, or stands in for it if it is damaged.
func (r *row) event() (*dedup.Event, error) {
	e := new(dedup.Event)
	if dedup.Decode(r.record, e) != nil {
		var class dedup.Class
		err := dedup.Decode(r.class, &class)
		return class.StandIn(r.seq), err
	}
	if r.vault != nil {
		_ = dedup.Decode(r.vault, &e.Vault) // a damaged vault shows when the payload fails to open
	}
	return e, nil
}

// classID numbers an encoded class the same way on every node.
func classID(encoded []byte) int64 {
	sum := sha256.Sum256(encoded)
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// decodeClasses returns nil for nil, and if any is damaged.
func decodeClasses(encoded [][]byte) []dedup.Class {
	if encoded == nil {
		return nil
	}
	classes := make([]dedup.Class, len(encoded))
	for i := range encoded {
		if dedup.Decode(encoded[i], &classes[i]) != nil {
			return nil
		}
	}
	return classes
}

// Census implements [dedup.Store].
func (s *Store) Census(ctx context.Context) (counts []dedup.Count, head uint64, err error) {
	var statements pgx.Batch
	statements.Queue(`SELECT seq FROM bonafide_head`).QueryRow(func(row pgx.Row) error { return row.Scan(&head) })
	eachClass(&statements, func(_ int64, count dedup.Count) { counts = append(counts, count) })
	err = s.send(ctx, &statements)
	return counts, head, err
}

func eachClass(statements *pgx.Batch, visit func(id int64, count dedup.Count)) {
	var (
		id     int64
		class  []byte
		events int
	)
	each(statements.Queue(`SELECT id, class, events FROM bonafide_classes WHERE events > 0`), func() error {
		count := dedup.Count{Events: events}
		err := dedup.Decode(class, &count.Class)
		visit(id, count)
		return err
	}, &id, &class, &events)
}

// List implements [dedup.Store].
func (s *Store) List(ctx context.Context, q dedup.Query) (events []*dedup.Event, err error) {
	err = s.call(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		var (
			first, second pgx.Batch
			classes       []int64 // nil for all
			r             row
		)
		if q.Class != nil {
			// One snapshot, or an event that changes class in between would be missed.
			first.Queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
			admitted, all := []int64{}, true
			eachClass(&first, func(id int64, count dedup.Count) {
				if q.Class(&count.Class) {
					admitted = append(admitted, id)
				} else {
					all = false
				}
			})
			if err := conn.SendBatch(ctx, &first).Close(); err != nil {
				return err
			}
			if !all {
				classes = admitted
			}
		}
		if classes == nil || len(classes) > 0 {
			sql, args := listSQL(q, classes)
			each(second.Queue(sql, args...), func() error {
				e, err := r.event()
				events = append(events, e)
				return err
			}, r.targets()...)
		}
		if q.Class != nil {
			second.Queue("COMMIT")
		}
		return conn.SendBatch(ctx, &second).Close()
	})
	return events, err
}

// listSQL picks the index by hand, from the most selective condition. The
// planner would often walk the primary key and hope to meet enough matches.
func listSQL(q dedup.Query, classes []int64) (sql string, args []any) {
	arg := func(value any) string {
		args = append(args, value)
		return fmt.Sprintf("$%d", len(args))
	}
	if q.Before == 0 {
		q.Before = math.MaxInt64
	}
	after, before := arg(q.After)+"::bigint", arg(q.Before)+"::bigint"
	var where []string
	if q.Since != 0 {
		where = append(where, "e.received_at + 0 >= "+arg(q.Since))
	}
	if q.Until != 0 {
		where = append(where, "e.received_at + 0 < "+arg(q.Until))
	}
	if q.CreatedAfter != 0 {
		where = append(where, "e.created_at > "+arg(q.CreatedAfter))
	}
	after, before = narrowByTime(q, after, before, arg)
	order := " ORDER BY seq"
	if q.NewestFirst {
		order += " DESC"
	}
	order += " LIMIT " + arg(q.Limit)
	within := func(seq string) string {
		return strings.Join(append([]string{seq + " > " + after, seq + " < " + before}, where...), " AND ")
	}

	pointed := len(q.Seqs) > 0 || len(q.IDs) > 0 || q.Envelope != ""
	if classes != nil && (pointed || q.Indexes != nil) {
		where = append(where, "e.class + 0 = ANY("+arg(classes)+"::bigint[])")
	}
	var from string
	switch {
	case pointed:
		var keys []string
		if len(q.Seqs) > 0 {
			keys = append(keys, "seq = ANY("+arg(q.Seqs)+")")
		}
		if len(q.IDs) > 0 {
			ids := make([][]byte, len(q.IDs))
			for i, id := range q.IDs {
				ids[i] = []byte(id)
			}
			keys = append(keys, "id = ANY("+arg(ids)+")")
		}
		if q.Envelope != "" {
			keys = append(keys, "envelope = "+arg([]byte(q.Envelope)))
		}
		if q.Indexes != nil {
			where = append(where, "(SELECT external FROM bonafide_payloads p WHERE p.seq = e.seq) = ANY("+arg(q.Indexes)+")")
		}
		from = "(SELECT * FROM bonafide_events WHERE " + strings.Join(keys, " AND ") + " OFFSET 0) e WHERE " + within("seq")
	case q.Indexes != nil:
		from = "unnest(" + arg(q.Indexes) + "::bytea[]) x (hash), LATERAL (SELECT p.seq, e.record, e.class FROM bonafide_payloads p, " +
			"LATERAL (SELECT * FROM bonafide_events WHERE seq = p.seq OFFSET 0) e WHERE p.external = x.hash AND " + within("p.seq") + order + ") e"
	case classes != nil:
		from = "unnest(" + arg(classes) + "::bigint[]) k (id), LATERAL (SELECT * FROM bonafide_events e WHERE class = k.id AND " + within("seq") + order + ") e"
	default:
		from = "bonafide_events e WHERE " + within("seq")
	}
	return "SELECT " + eventColumns + " FROM (SELECT e.seq, e.record, e.class FROM " + from + order + ") e" + order, args
}

// narrowByTime tightens the bounds on seq from those on time, through bonafide_spans.
func narrowByTime(q dedup.Query, after, before string, arg func(any) string) (string, string) {
	if q.Since != 0 {
		after = fmt.Sprintf("greatest(%s, coalesce((SELECT min(span) * %d - 1 FROM bonafide_spans WHERE latest >= %s), %s))",
			after, spanSeqs, arg(q.Since), before)
	}
	if q.Until != 0 {
		before = fmt.Sprintf("least(%s, coalesce((SELECT (max(span) + 1) * %d FROM bonafide_spans WHERE earliest < %s), 0))",
			before, spanSeqs, arg(q.Until))
	}
	return after, before
}

// Payloads implements [dedup.Store].
func (s *Store) Payloads(ctx context.Context, seqs ...uint64) ([][]byte, error) {
	var (
		statements pgx.Batch
		position   int
		payload    []byte
	)
	payloads := make([][]byte, len(seqs))
	each(statements.Queue(`SELECT position, payload FROM unnest($1::bigint[]) WITH ORDINALITY u (seq, position) JOIN bonafide_payloads USING (seq)`, seqs),
		func() error {
			payloads[position-1] = payload
			return nil
		}, &position, &payload)
	return payloads, s.send(ctx, &statements)
}
