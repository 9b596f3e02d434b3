package pgstore

import (
	"encoding/hex"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const (
	insertEventsSQL = `INSERT INTO bonafide_events (seq, endpoint, id, type, envelope, envelope_status, test_mode, size, signed_by,
			created_at, received_at, touched_at, duplicates, state, payload, key_id)
		SELECT unnest($1::bigint[]), unnest($2::text[]), unnest($3::text[]), unnest($4::text[]), unnest($5::text[]), unnest($6::text[]),
			unnest($7::boolean[]), unnest($8::bigint[]), unnest($9::text[])::text[],
			unnest($10::timestamptz[]), unnest($11::timestamptz[]), unnest($12::timestamptz[]),
			unnest($13::bigint[]), unnest($14::text[]), unnest($15::text[]), unnest($16::text[])`

	updateEventsSQL = insertEventsSQL + `
		ON CONFLICT (seq) DO UPDATE SET endpoint = excluded.endpoint, id = excluded.id, type = excluded.type,
			envelope = excluded.envelope, envelope_status = excluded.envelope_status, test_mode = excluded.test_mode,
			size = excluded.size, signed_by = excluded.signed_by, created_at = excluded.created_at,
			received_at = excluded.received_at, touched_at = excluded.touched_at, duplicates = excluded.duplicates,
			state = excluded.state, payload = excluded.payload, key_id = excluded.key_id`

	forgetEventsSQL = `WITH gone AS (DELETE FROM bonafide_events WHERE seq = ANY($1) RETURNING seq)
		INSERT INTO bonafide_forgotten SELECT max(seq) FROM gone`

	putDeliveriesSQL = `INSERT INTO bonafide_deliveries (seq, destination, endpoint, position, state, reached, replay, turn, since, retry_at, failures, tries)
		SELECT unnest($1::bigint[]), unnest($2::text[]), unnest($3::text[]), unnest($4::integer[]), unnest($5::text[]),
			unnest($6::boolean[]), unnest($7::boolean[]), unnest($8::bigint[]), unnest($9::timestamptz[]), unnest($10::timestamptz[]),
			unnest($11::bigint[]), unnest($12::bigint[])
		ON CONFLICT (seq, destination) DO UPDATE SET position = excluded.position, state = excluded.state,
			reached = excluded.reached, replay = excluded.replay, turn = excluded.turn, since = excluded.since,
			retry_at = excluded.retry_at, failures = excluded.failures, tries = excluded.tries`

	deleteDeliveriesSQL = `DELETE FROM bonafide_deliveries
		WHERE seq = ANY($1) AND (seq, destination) IN (SELECT * FROM unnest($1::bigint[], $2::text[]))`

	insertAttemptsSQL = `INSERT INTO bonafide_attempts (seq, destination, number, started_at, nanoseconds, status, error, replay, response)
		SELECT unnest($1::bigint[]), unnest($2::text[]), unnest($3::bigint[]), unnest($4::timestamptz[]), unnest($5::bigint[]),
			nullif(unnest($6::integer[]), 0), unnest($7::text[]), unnest($8::boolean[]), unnest($9::bytea[])`

	deleteAttemptsSQL = `DELETE FROM bonafide_attempts
		WHERE seq = ANY($1) AND (seq, destination, number) IN (SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[]))`
)

// records gathers the rows that a batch changes in bonafide_events, bonafide_deliveries and bonafide_attempts.
type records struct {
	newEvents, changedEvents, goneEvents arrays
	putDeliveries, goneDeliveries        arrays
	newAttempts, goneAttempts            arrays
}

func writeRecords(statements *pgx.Batch, writes []*dedup.Write) {
	var r records
	for _, write := range writes {
		switch {
		case write.Event() == nil:
		case write.After == nil:
			r.goneEvents.add(write.Before.Seq)
			r.addDeliveries(write.Before, new(dedup.Event))
		case write.Before == nil:
			r.newEvents.add(eventRow(write.After)...)
			r.addDeliveries(new(dedup.Event), write.After)
		default:
			r.changedEvents.add(eventRow(write.After)...)
			r.addDeliveries(write.Before, write.After)
		}
	}
	r.goneEvents.queue(statements, forgetEventsSQL)
	r.newEvents.queue(statements, insertEventsSQL)
	r.changedEvents.queue(statements, updateEventsSQL)
	r.goneDeliveries.queue(statements, deleteDeliveriesSQL)
	r.putDeliveries.queue(statements, putDeliveriesSQL)
	r.goneAttempts.queue(statements, deleteAttemptsSQL)
	r.newAttempts.queue(statements, insertAttemptsSQL)
}

func eventRow(e *dedup.Event) []any {
	return []any{
		e.Seq, escape(e.Endpoint), escape(e.ID), escape(e.Type), optional(e.Envelope), optional(e.EnvelopeStatus),
		e.TestMode, e.Size, arrayLiteral(e.SignedBy), instant(e.CreatedAt), instant(e.ReceivedAt), instant(e.TouchedAt),
		e.Duplicates, string(e.State()), e.Payload.String(), optional(e.KeyID),
	}
}

// addDeliveries adds what differs between the deliveries of two records of an event.
func (r *records) addDeliveries(before, after *dedup.Event) {
	for _, old := range before.Deliveries {
		if after.Delivery(old.Destination) == nil {
			r.goneDeliveries.add(before.Seq, escape(old.Destination))
			r.addAttempts(before.Seq, old.Destination, old.Attempts, nil)
		}
	}
	for position, d := range after.Deliveries {
		if position < len(before.Deliveries) && reflect.DeepEqual(d, before.Deliveries[position]) {
			continue
		}
		r.putDeliveries.add(after.Seq, escape(d.Destination), escape(after.Endpoint), position, string(d.State),
			d.Reached, d.Replay, d.Turn, instant(d.Since), instant(d.Due), d.Failures, d.Tries)
		var oldAttempts []dedup.Attempt
		if old := before.Delivery(d.Destination); old != nil {
			oldAttempts = old.Attempts
		}
		r.addAttempts(after.Seq, d.Destination, oldAttempts, d.Attempts)
	}
}

func (r *records) addAttempts(seq uint64, destination string, before, after []dedup.Attempt) {
	for _, a := range before {
		if !hasAttempt(after, a) {
			r.goneAttempts.add(seq, escape(destination), a.Number)
		}
	}
	for _, a := range after {
		if !hasAttempt(before, a) {
			r.newAttempts.add(seq, escape(destination), a.Number, instant(a.At), a.Duration.Nanoseconds(), a.Status, optional(a.Error), a.Replay, a.Response)
		}
	}
}

func hasAttempt(attempts []dedup.Attempt, attempt dedup.Attempt) bool {
	return slices.ContainsFunc(attempts, func(a dedup.Attempt) bool { return reflect.DeepEqual(a, attempt) })
}

const insertPayloadsSQL = `INSERT INTO bonafide_payloads (seq, external_id_hash, vault, payload)
	SELECT unnest($1::bigint[]), unnest($2::text[]), unnest($3::bytea[]), unnest($4::bytea[])`

func writePayloads(statements *pgx.Batch, writes []*dedup.Write) {
	var gone, fresh arrays
	for _, write := range writes {
		vault := write.NewVault()
		if write.Before != nil && (vault != nil || write.After == nil || write.After.Vault.Sealed == nil) {
			gone.add(write.Before.Seq)
		}
		if vault == nil {
			continue
		}
		payload := write.Payload
		if payload == nil { // a backup's copy of a damaged event
			payload = []byte{}
		}
		fresh.add(write.After.Seq, optional(hex.EncodeToString(vault.Index)), vault.Sealed, payload)
	}
	gone.queue(statements, `DELETE FROM bonafide_payloads WHERE seq = ANY($1)`)
	fresh.queue(statements, insertPayloadsSQL)
}

const (
	dequeueSQL = `DELETE FROM bonafide_backlog
		WHERE seq = ANY($1) AND (seq, destination) IN (SELECT * FROM unnest($1::bigint[], $2::text[]))`

	// This follows dequeueSQL, which waits for any node that is parking a delivery behind one of these.
	unparkBehindSQL = `UPDATE bonafide_backlog SET behind = NULL
		WHERE endpoint = ANY($1) AND destination = ANY($2) AND behind = ANY($3)`

	enqueueSQL = `INSERT INTO bonafide_backlog (seq, destination, endpoint, lane, due_at, envelope, created_at)
		SELECT unnest($1::bigint[]), unnest($2::text[]), unnest($3::text[]), unnest($4::smallint[]),
			now() + unnest($5::interval[]), unnest($6::text[]), unnest($7::timestamptz[])`
)

func writeBacklog(statements *pgx.Batch, writes []*dedup.Write) {
	var gone, leaders, waiting arrays
	now := time.Now()
	for _, write := range writes {
		write.Rescheduled(func(d *dedup.Delivery) {
			e := write.After
			endpoint, destination := escape(e.Endpoint), escape(d.Destination)
			if write.Before != nil {
				gone.add(e.Seq, destination)
				leaders.add(endpoint, destination, e.Seq)
			}
			if d.State == dedup.Pending {
				waiting.add(e.Seq, destination, endpoint, int(d.Lane()), d.Wait(now), optional(e.Envelope), e.CreatedAt.Time())
			}
		})
	}
	gone.queue(statements, dequeueSQL)
	leaders.queue(statements, unparkBehindSQL)
	waiting.queue(statements, enqueueSQL)
}
