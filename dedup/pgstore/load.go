package pgstore

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// eventColumns are the whole of an event of bonafide_events e, as of one snapshot.
const eventColumns = `e.seq, e.endpoint, e.id, e.type, e.envelope, e.envelope_status, e.test_mode, e.size, e.signed_by,
	e.created_at, e.received_at, e.touched_at, e.duplicates, e.payload, e.key_id,
	(SELECT ROW(decode(external_id_hash, 'hex'), vault) FROM bonafide_payloads WHERE seq = e.seq),
	ARRAY(SELECT ROW(destination, state, reached, replay, turn, since, retry_at, failures, tries)
		FROM bonafide_deliveries WHERE seq = e.seq ORDER BY position),
	ARRAY(SELECT ROW(destination, number, started_at, nanoseconds, coalesce(status, 0), error, replay, response)
		FROM bonafide_attempts WHERE seq = e.seq ORDER BY destination, number)`

// These have the fields of the ROWs above, in order.
type (
	vaultRow struct{ Index, Sealed []byte }

	deliveryRow struct {
		Destination, State text
		Reached, Replay    bool
		Turn               uint32
		Since, Due         instant
		Failures, Tries    int
	}

	attemptRow struct {
		Destination text
		Number      int
		At          instant
		Nanoseconds int64
		Status      int
		Error       text
		Replay      bool
		Response    []byte
	}
)

// eachEvent calls visit for each row of a statement that selects eventColumns, and then the columns for more.
func eachEvent(statement *pgx.QueuedQuery, visit func(*dedup.Event), more ...any) {
	var (
		row        dedup.Event
		signedBy   []string
		payload    string
		vault      *vaultRow
		deliveries []deliveryRow
		attempts   []attemptRow
	)
	targets := []any{
		&row.Seq, (*text)(&row.Endpoint), (*text)(&row.ID), (*text)(&row.Type), (*text)(&row.Envelope), (*text)(&row.EnvelopeStatus),
		&row.TestMode, &row.Size, &signedBy, (*instant)(&row.CreatedAt), (*instant)(&row.ReceivedAt), (*instant)(&row.TouchedAt),
		&row.Duplicates, &payload, (*text)(&row.KeyID), &vault, &deliveries, &attempts,
	}
	each(statement, func() {
		e := row
		e.Payload = payloadState(payload)
		for _, fingerprint := range signedBy {
			e.SignedBy = append(e.SignedBy, unescape(fingerprint))
		}
		if vault != nil {
			e.Vault = seal.Vault{Index: vault.Index, Sealed: vault.Sealed}
		}
		for _, d := range deliveries {
			e.Deliveries = append(e.Deliveries, d.delivery(attempts))
		}
		visit(&e)
	}, append(targets, more...)...)
}

func (r deliveryRow) delivery(attempts []attemptRow) dedup.Delivery {
	d := dedup.Delivery{
		Destination: string(r.Destination), State: dedup.State(r.State), Reached: r.Reached, Replay: r.Replay, Turn: r.Turn,
		Since: dedup.Time(r.Since), Due: dedup.Time(r.Due), Failures: r.Failures, Tries: r.Tries,
	}
	for _, a := range attempts {
		if a.Destination == r.Destination {
			d.Attempts = append(d.Attempts, dedup.Attempt{
				Number: a.Number, At: dedup.Time(a.At), Duration: time.Duration(a.Nanoseconds),
				Status: a.Status, Error: string(a.Error), Replay: a.Replay, Response: a.Response,
			})
		}
	}
	return d
}

// keys are the endpoints and ids of some events.
type keys struct{ arrays }

func (k *keys) addKey(key dedup.Key) { k.add(escape(key.Endpoint), escape(key.ID)) }

// An id is locked by its hash, since it may have no row yet.
const lockKeysSQL = `SELECT pg_advisory_xact_lock('bonafide_events'::regclass::int, hash)
	FROM (SELECT hashtext(endpoint || ' ' || id) AS hash FROM unnest($1::text[], $2::text[]) k (endpoint, id) ORDER BY hash) sorted`

// seqsOfKeys selects the seq of each of the keys in $1 and $2; NULL for one that is not stored.
const seqsOfKeys = `SELECT (SELECT seq FROM bonafide_events WHERE id = k.id AND endpoint = k.endpoint)
	FROM unnest($1::text[], $2::text[]) k (endpoint, id)`
