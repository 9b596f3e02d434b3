package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// Apply implements [dedup.Store].
func (s *Store) Apply(_ context.Context, changes ...*dedup.Change) error {
	return s.writes.Do(changes...)
}

func (s *Store) commit(changes []*dedup.Change) error {
	var head uint64
	held, stored := map[uint64]bool{}, storedEvents{bySeq: map[uint64]*dedup.Event{}, byKey: map[dedup.Key]*dedup.Event{}}
	return s.write(s.ctx, func(read *pgx.Batch) {
		read.Queue(`SELECT seq FROM bonafide_head`).QueryRow(func(row pgx.Row) error { return row.Scan(&head) })
		releaseHolds(read, changes, held)
		stored.load(read, changes)
	}, func(write *pgx.Batch) error {
		for _, change := range changes {
			change.HoldLost = change.Hold.Token != 0 && !held[change.Hold.Token]
		}
		oldHead := head
		writes, err := dedup.Plan(changes, &head, stored.of)
		if head != oldHead {
			write.Queue(`UPDATE bonafide_head SET seq = $1`, head)
		}
		writeEvents(write, writes)
		writePayloads(write, writes)
		writeQueue(write, writes)
		return err
	})
}

// columns builds the arrays of a statement that unnests them, so that one
// statement serves a whole batch.
type columns []column

type column interface {
	add(value any)
	values() any
	len() int
}

type array[T any] struct{ items []T }

func (a *array[T]) add(value any) { a.items = append(a.items, value.(T)) }
func (a *array[T]) values() any   { return a.items }
func (a *array[T]) len() int      { return len(a.items) }

func numbers() column { return new(array[int64]) }
func blobs() column   { return new(array[[]byte]) }
func texts() column   { return new(array[string]) }

func (c columns) add(values ...any) {
	for i, value := range values {
		c[i].add(value)
	}
}

// queue adds sql to a batch, unless there are no rows for it.
func (c columns) queue(statements *pgx.Batch, sql string) *pgx.QueuedQuery {
	if c[0].len() == 0 {
		return new(pgx.QueuedQuery)
	}
	args := make([]any, len(c))
	for i := range c {
		args[i] = c[i].values()
	}
	return statements.Queue(sql, args...)
}

type storedEvents struct {
	bySeq map[uint64]*dedup.Event
	byKey map[dedup.Key]*dedup.Event
}

func (s storedEvents) load(statements *pgx.Batch, changes []*dedup.Change) {
	seqs, keys := columns{numbers()}, columns{blobs(), texts()}
	for _, change := range changes {
		if change.Seq != 0 {
			seqs.add(int64(change.Seq))
		} else {
			keys.add([]byte(change.Key.ID), change.Key.Endpoint)
		}
	}
	var r row
	each(seqs.queue(statements, `SELECT `+eventColumns+` FROM bonafide_events e WHERE seq = ANY($1)`), func() (err error) {
		s.bySeq[r.seq], err = r.event()
		return err
	}, r.targets()...)
	loadByKey(statements, keys, s.byKey)
}

func loadByKey(statements *pgx.Batch, keys columns, into map[dedup.Key]*dedup.Event) {
	var (
		r        row
		id       []byte
		endpoint string
	)
	each(keys.queue(statements, `SELECT `+eventColumns+`, e.id, e.endpoint FROM unnest($1::bytea[], $2::text[]) u (id, endpoint),
		LATERAL (SELECT * FROM bonafide_events WHERE id = u.id AND endpoint = u.endpoint OFFSET 0) e`), func() (err error) {
		into[dedup.Key{Endpoint: endpoint, ID: string(id)}], err = r.event()
		return err
	}, r.targets(&id, &endpoint)...)
}

func (s storedEvents) of(change *dedup.Change) (*dedup.Event, error) {
	if change.Seq != 0 {
		return s.bySeq[change.Seq], nil
	}
	return s.byKey[change.Key], nil
}

func orNull(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

func writeEvents(statements *pgx.Batch, writes []*dedup.Write) {
	added := columns{numbers(), blobs(), texts(), numbers(), numbers(), numbers(), blobs(), blobs()}
	changed := columns{numbers(), numbers(), numbers(), blobs(), blobs()}
	removed, spans := columns{numbers()}, columns{numbers(), numbers()}
	tally := map[string]int64{}
	count := func(e *dedup.Event, sign int64) int64 {
		class := e.Class()
		encoded := dedup.Encode(&class)
		tally[string(encoded)] += sign
		return classID(encoded)
	}
	for _, write := range writes {
		e, seq := write.After, int64(write.Event().Seq)
		if write.Before != nil {
			count(write.Before, -1)
		}
		switch {
		case e == nil:
			removed.add(seq)
		case write.Before == nil:
			added.add(seq, []byte(e.ID), e.Endpoint, count(e, +1), int64(e.ReceivedAt), int64(e.CreatedAt), orNull(e.Envelope), dedup.Encode(e))
			spans.add(seq/spanSeqs, int64(e.ReceivedAt))
		default:
			changed.add(seq, count(e, +1), int64(e.CreatedAt), orNull(e.Envelope), dedup.Encode(e))
		}
	}
	classes := columns{numbers(), blobs(), numbers()}
	for encoded, change := range tally {
		if change != 0 {
			classes.add(classID([]byte(encoded)), []byte(encoded), change)
		}
	}
	removed.queue(statements, `DELETE FROM bonafide_events WHERE seq = ANY($1)`)
	added.queue(statements, `INSERT INTO bonafide_events SELECT * FROM
		unnest($1::bigint[], $2::bytea[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bytea[], $8::bytea[])`)
	changed.queue(statements, `UPDATE bonafide_events e SET class = u.class, created_at = u.created_at, envelope = u.envelope, record = u.record
		FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bytea[], $5::bytea[]) u (seq, class, created_at, envelope, record) WHERE e.seq = u.seq`)
	spans.queue(statements, `INSERT INTO bonafide_spans AS s SELECT span, min(at), max(at) FROM unnest($1::bigint[], $2::bigint[]) u (span, at) GROUP BY span
		ON CONFLICT (span) DO UPDATE SET earliest = least(s.earliest, excluded.earliest), latest = greatest(s.latest, excluded.latest)`)
	classes.queue(statements, `INSERT INTO bonafide_classes AS c SELECT * FROM unnest($1::bigint[], $2::bytea[], $3::bigint[])
		ON CONFLICT (id) DO UPDATE SET events = c.events + excluded.events`)
}

func writePayloads(statements *pgx.Batch, writes []*dedup.Write) {
	gone, fresh := columns{numbers()}, columns{numbers(), blobs(), blobs(), blobs()}
	for _, write := range writes {
		seq := int64(write.Event().Seq)
		added := write.NewVault()
		if write.Before != nil && (added != nil || write.After == nil || write.After.Vault.Sealed == nil) {
			gone.add(seq)
		}
		if added != nil {
			fresh.add(seq, added.Index, dedup.Encode(added), write.Payload)
		}
	}
	gone.queue(statements, `DELETE FROM bonafide_payloads WHERE seq = ANY($1)`)
	fresh.queue(statements, `INSERT INTO bonafide_payloads SELECT seq, external, vault, coalesce(payload, '')
		FROM unnest($1::bigint[], $2::bytea[], $3::bytea[], $4::bytea[]) u (seq, external, vault, payload)`)
}

func writeQueue(statements *pgx.Batch, writes []*dedup.Write) {
	gone, waiting := columns{numbers(), texts()}, columns{numbers(), texts(), numbers(), numbers(), blobs(), numbers()}
	now, advanced := time.Now(), columns{texts(), blobs()}
	for _, write := range writes {
		write.Rescheduled(func(d *dedup.Delivery) {
			e := write.After
			queue := dedup.Queue{Endpoint: e.Endpoint, Destination: d.Destination}.String()
			if write.Before != nil {
				gone.add(int64(e.Seq), queue)
			}
			if d.State != dedup.Pending && e.Envelope != "" {
				advanced.add(queue, []byte(e.Envelope))
			}
			if d.State == dedup.Pending {
				waiting.add(int64(e.Seq), queue, int64(d.Lane()), d.Wait(now).Microseconds(), orNull(e.Envelope), int64(e.CreatedAt))
			}
		})
	}
	gone.queue(statements, `DELETE FROM bonafide_queue q USING unnest($1::bigint[], $2::text[]) u (seq, queue) WHERE q.seq = u.seq AND q.queue || '' = u.queue`)
	waiting.queue(statements, `INSERT INTO bonafide_queue SELECT seq, queue, lane, now() + wait * interval '1 microsecond', envelope, created_at
		FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[], $5::bytea[], $6::bigint[]) u (seq, queue, lane, wait, envelope, created_at)`)
	advanced.queue(statements, unparkSQL)
}
