package pgstore

import (
	"context"
	"encoding/hex"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/internal/positional"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Every statement of a format 1 node names a table or a column that format 2
// lacks. So one that is still running can write nothing once this commits.
const (
	setAsideFormat1SQL = `
		LOCK bonafide_leases, bonafide_queue, bonafide_events, bonafide_payloads, bonafide_classes,
			bonafide_claims, bonafide_settings, bonafide_head, bonafide_spans;
		ALTER TABLE bonafide_events RENAME TO bonafide_old_events;
		ALTER TABLE bonafide_payloads RENAME TO bonafide_old_payloads;
		ALTER TABLE bonafide_leases RENAME TO bonafide_old_leases;
		ALTER TABLE bonafide_claims RENAME TO bonafide_old_claims;
		ALTER TABLE bonafide_settings RENAME TO bonafide_old_settings;
		ALTER INDEX bonafide_events_pkey RENAME TO bonafide_old_events_pkey;
		ALTER INDEX bonafide_payloads_pkey RENAME TO bonafide_old_payloads_pkey;
		ALTER INDEX bonafide_leases_pkey RENAME TO bonafide_old_leases_pkey;
		ALTER INDEX bonafide_claims_pkey RENAME TO bonafide_old_claims_pkey;
		ALTER INDEX bonafide_settings_pkey RENAME TO bonafide_old_settings_pkey;`

	readFormat1SQL = `SELECT seq, endpoint, id, envelope, received_at, created_at, record,
			(SELECT class FROM bonafide_classes WHERE id = e.class),
			(SELECT external FROM bonafide_old_payloads WHERE seq = e.seq),
			(SELECT vault FROM bonafide_old_payloads WHERE seq = e.seq)
		FROM bonafide_old_events e WHERE seq > $1 ORDER BY seq LIMIT 500`

	copyPayloadsSQL = `INSERT INTO bonafide_payloads (seq, external_id_hash, vault, payload)
		SELECT seq, hash, vault, (SELECT payload FROM bonafide_old_payloads WHERE seq = v.seq)
		FROM unnest($1::bigint[], $2::text[], $3::bytea[]) v (seq, hash, vault)`

	// Claims and leases are kept until they expire, since the old nodes' attempts may still be with the app.
	// An id that was claimed is valid UTF-8, or its request would have been refused.
	finishFormat1SQL = `
		INSERT INTO bonafide_settings (key, value) SELECT name, value FROM bonafide_old_settings;
		INSERT INTO bonafide_leases (seq, destination, endpoint, envelope, token, held_until)
			SELECT seq, d.destination, d.endpoint, e.envelope, l.token, l.lease_until
			FROM bonafide_old_leases l JOIN bonafide_events e USING (seq) JOIN bonafide_deliveries d USING (seq)
			WHERE l.queue = d.endpoint || '/' || d.destination;
		INSERT INTO bonafide_claims (endpoint, id, token, held_until)
			SELECT endpoint, convert_from(id, 'UTF8'), token, lease_until FROM bonafide_old_claims WHERE lease_until > now();
		INSERT INTO bonafide_forgotten SELECT seq FROM bonafide_head;
		SELECT setval('bonafide_seq', seq) FROM bonafide_head WHERE seq > 0;
		DROP TABLE bonafide_old_events, bonafide_old_payloads, bonafide_old_leases, bonafide_old_claims, bonafide_old_settings,
			bonafide_queue, bonafide_classes, bonafide_head, bonafide_spans;
		DROP SEQUENCE bonafide_tokens;
		ANALYZE bonafide_events, bonafide_deliveries, bonafide_attempts, bonafide_payloads, bonafide_backlog;`

	// Whoever could write events may write all the new tables, and whoever could read them may read.
	// Default privileges are left to do what they did for the old tables.
	grantsSQL = `SELECT format('GRANT %s ON bonafide_events, bonafide_deliveries, bonafide_attempts, bonafide_backlog, '
				'bonafide_leases, bonafide_claims, bonafide_counts, bonafide_forgotten, bonafide_settings TO %s;', privilege_type, grantee::regrole)
			|| CASE privilege_type WHEN 'INSERT' THEN format('GRANT USAGE, UPDATE ON bonafide_seq TO %s;', grantee::regrole) ELSE '' END
		FROM pg_class, aclexplode(relacl) WHERE oid = 'bonafide_old_events'::regclass AND grantee <> 0
		UNION ALL
		SELECT format('GRANT %s ON bonafide_payloads TO %s;', privilege_type, grantee::regrole)
		FROM pg_class, aclexplode(relacl) WHERE oid = 'bonafide_old_payloads'::regclass AND grantee <> 0`
)

// upgradeFormat1 moves everything into the tables of schema.sql, within the caller's transaction.
func upgradeFormat1(ctx context.Context, conn *pgx.Conn) error {
	if _, err := conn.Exec(ctx, setAsideFormat1SQL+schemaSQL); err != nil {
		return err
	}
	var after uint64
	for {
		events, err := readFormat1(ctx, conn, after)
		if err != nil {
			return err
		}
		if len(events) == 0 {
			break
		}
		if err := roundTrip(ctx, conn, func(statements *pgx.Batch) { copyEvents(statements, events) }); err != nil {
			return fmt.Errorf("upgrading the events after seq %d: %w", after, err)
		}
		after = events[len(events)-1].Seq
	}
	var grants string
	if err := conn.QueryRow(ctx, `SELECT coalesce(string_agg(sql, ''), '') FROM (`+grantsSQL+`) grants (sql)`).Scan(&grants); err != nil {
		return err
	}
	_, err := conn.Exec(ctx, grants+foldCountsSQL+";"+finishFormat1SQL)
	return err
}

func copyEvents(statements *pgx.Batch, events []*dedup.Event) {
	var vaults arrays
	writes := make([]*dedup.Write, len(events))
	for i, e := range events {
		writes[i] = &dedup.Write{After: e}
		if e.Vault.Sealed != nil {
			vaults.add(e.Seq, optional(hex.EncodeToString(e.Vault.Index)), e.Vault.Sealed)
		}
	}
	writeRecords(statements, writes)
	writeBacklog(statements, writes)
	writeCounts(statements, writes)
	vaults.queue(statements, copyPayloadsSQL)
}

func readFormat1(ctx context.Context, conn *pgx.Conn, after uint64) (events []*dedup.Event, err error) {
	err = roundTrip(ctx, conn, func(statements *pgx.Batch) {
		var r format1Row
		each(statements.Queue(readFormat1SQL, after), func() { events = append(events, r.event()) },
			&r.seq, &r.endpoint, &r.id, &r.envelope, &r.receivedAt, &r.createdAt, &r.record, &r.class, &r.index, &r.vault)
	})
	return events, err
}

type format1Row struct {
	seq                         uint64
	endpoint                    string
	id, envelope                []byte
	receivedAt, createdAt       dedup.Time
	record, class, index, vault []byte
}

// format1Class is a row of bonafide_classes.
type format1Class struct {
	_ struct{} `cbor:",toarray"`

	Endpoint, Type, SoleSigner, KeyID string
	State                             dedup.State
	Payload                           dedup.PayloadState
	Deliveries                        []struct {
		_ struct{} `cbor:",toarray"`

		Destination string
		State       dedup.State
		Reached     bool
	}
}

func (r *format1Row) event() *dedup.Event {
	var record positional.Event
	err := codec.Decode(r.record, &record)
	e := record.Event()
	if err != nil {
		e = r.standIn()
	}
	if r.vault != nil && codec.Decode(r.vault, &e.Vault) != nil {
		e.Vault = seal.Vault{Index: r.index, Sealed: r.vault} // the damage shows when it fails to open
	}
	return e
}

// standIn is what the other columns tell of an event whose record is damaged, which is all but its history.
func (r *format1Row) standIn() *dedup.Event {
	e := &dedup.Event{
		Seq: r.seq, Endpoint: r.endpoint, ID: string(r.id), Envelope: string(r.envelope),
		CreatedAt: r.createdAt, ReceivedAt: r.receivedAt, TouchedAt: r.receivedAt, Payload: dedup.PayloadDamaged,
	}
	var class format1Class
	if codec.Decode(r.class, &class) != nil {
		return e
	}
	e.Type = class.Type
	e.KeyID = class.KeyID
	e.Payload = class.Payload
	for _, d := range class.Deliveries {
		e.Deliveries = append(e.Deliveries, dedup.Delivery{Destination: d.Destination, State: d.State, Reached: d.Reached, Since: r.receivedAt})
	}
	return e
}
