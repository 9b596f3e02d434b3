package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const spanSeqs = 1024

// migrations[n] takes the schema from version n to n+1. Add to the list, and
// never change an entry. Text from senders is bytea, since it may hold a NUL.
var migrations = []string{`
CREATE TABLE bonafide_head (seq bigint NOT NULL);
INSERT INTO bonafide_head VALUES (0);

CREATE TABLE bonafide_classes (
	id     bigint PRIMARY KEY,
	class  bytea  NOT NULL,
	events bigint NOT NULL
) WITH (fillfactor = 20);

CREATE TABLE bonafide_events (
	seq         bigint PRIMARY KEY,
	id          bytea  NOT NULL,
	endpoint    text   COLLATE "C" NOT NULL,
	class       bigint NOT NULL,
	received_at bigint NOT NULL,
	created_at  bigint NOT NULL,
	envelope    bytea,
	record      bytea  NOT NULL,
	UNIQUE (id, endpoint)
);
CREATE INDEX ON bonafide_events (class, seq);
CREATE INDEX ON bonafide_events (envelope) WHERE envelope IS NOT NULL;

-- When each run of spanSeqs events was received: an index by time that no change of state touches.
CREATE TABLE bonafide_spans (span bigint PRIMARY KEY, earliest bigint NOT NULL, latest bigint NOT NULL) WITH (fillfactor = 50);

CREATE TABLE bonafide_payloads (
	seq      bigint PRIMARY KEY,
	external bytea,
	vault    bytea NOT NULL,
	payload  bytea NOT NULL
) WITH (toast_tuple_target = 8160);
ALTER TABLE bonafide_payloads ALTER payload SET STORAGE EXTERNAL;
CREATE INDEX ON bonafide_payloads (external, seq) WHERE external IS NOT NULL;

CREATE SEQUENCE bonafide_tokens;

CREATE TABLE bonafide_queue (
	seq         bigint      NOT NULL,
	queue       text        COLLATE "C" NOT NULL,
	lane        smallint    NOT NULL,
	due         timestamptz NOT NULL,
	envelope    bytea,
	created_at  bigint      NOT NULL,
	PRIMARY KEY (seq, queue)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX ON bonafide_queue (queue, lane, due, seq);
CREATE INDEX ON bonafide_queue (envelope, created_at, seq) WHERE envelope IS NOT NULL;

-- Apart from the queue, since a delivery that is discarded or replayed in flight is still in flight.
CREATE TABLE bonafide_leases (
	seq         bigint      NOT NULL,
	queue       text        COLLATE "C" NOT NULL,
	envelope    bytea,
	token       bigint      NOT NULL,
	lease_until timestamptz NOT NULL,
	PRIMARY KEY (seq, queue)
);
CREATE INDEX ON bonafide_leases (envelope) WHERE envelope IS NOT NULL;

CREATE TABLE bonafide_claims (
	id          bytea       NOT NULL,
	endpoint    text        COLLATE "C" NOT NULL,
	token       bigint      NOT NULL,
	lease_until timestamptz NOT NULL,
	PRIMARY KEY (id, endpoint)
);

CREATE TABLE bonafide_settings (name text COLLATE "C" PRIMARY KEY, value bytea NOT NULL);
`}

// migrate brings the schema up to date. Nodes that start together take turns.
func migrate(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, lockWrites+`; CREATE TABLE IF NOT EXISTS bonafide_versions (version int PRIMARY KEY)`)
	if err != nil {
		return err
	}
	var version int
	if err := tx.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM bonafide_versions`).Scan(&version); err != nil {
		return err
	}
	if err := dedup.CheckFormat("the database", version, len(migrations)); err != nil {
		return err
	}
	for ; version < len(migrations); version++ {
		if _, err := tx.Exec(ctx, migrations[version]); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `INSERT INTO bonafide_versions VALUES ($1)`, version+1); err != nil {
			return err
		}
	}
	return nil
}
