-- Format 2. In a text column, a byte that PostgreSQL cannot hold as text is U+FFFD and two hex digits.

CREATE SEQUENCE bonafide_seq;

CREATE TABLE bonafide_events (
	seq             bigint      PRIMARY KEY,
	endpoint        text        COLLATE "C" NOT NULL,
	id              text        COLLATE "C" NOT NULL,
	type            text        COLLATE "C" NOT NULL,
	envelope        text        COLLATE "C",
	envelope_status text,
	test_mode       boolean     NOT NULL,
	size            bigint      NOT NULL,
	signed_by       text[]      COLLATE "C" NOT NULL,
	created_at      timestamptz,
	received_at     timestamptz,
	touched_at      timestamptz,
	duplicates      bigint      NOT NULL,
	state           text        COLLATE "C" NOT NULL, -- pending, failed, discarded, delivered, ignored or erased
	payload         text        COLLATE "C" NOT NULL, -- held, pruned, damaged or erased
	key_id          text,
	CONSTRAINT bonafide_events_by_id UNIQUE (id, endpoint)
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_analyze_scale_factor = 0.02);
CREATE INDEX bonafide_events_by_envelope ON bonafide_events (envelope, created_at) WHERE envelope IS NOT NULL;
CREATE INDEX bonafide_events_by_type ON bonafide_events (type, seq, received_at);
CREATE INDEX bonafide_events_by_signer ON bonafide_events (signed_by);
CREATE INDEX bonafide_events_by_time ON bonafide_events (received_at);
CREATE INDEX bonafide_events_by_state ON bonafide_events (state, seq) WHERE state <> 'delivered';

CREATE TABLE bonafide_deliveries (
	seq         bigint      NOT NULL,
	destination text        COLLATE "C" NOT NULL,
	endpoint    text        COLLATE "C" NOT NULL,
	position    integer     NOT NULL, -- among the event's deliveries
	state       text        COLLATE "C" NOT NULL, -- pending, failed, discarded or delivered
	reached     boolean     NOT NULL, -- the destination has answered 2xx, whatever came later
	replay      boolean     NOT NULL,
	turn        bigint      NOT NULL,
	since       timestamptz,
	retry_at    timestamptz,
	failures    bigint      NOT NULL,
	tries       bigint      NOT NULL,
	PRIMARY KEY (seq, destination)
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_analyze_scale_factor = 0.02);
CREATE INDEX bonafide_deliveries_by_state ON bonafide_deliveries (state, endpoint, destination, seq) WHERE state <> 'delivered';

-- The first attempt of each delivery, and the latest few.
CREATE TABLE bonafide_attempts (
	seq         bigint      NOT NULL,
	destination text        COLLATE "C" NOT NULL,
	number      bigint      NOT NULL,
	started_at  timestamptz,
	nanoseconds bigint      NOT NULL,
	status      integer,
	error       text,
	replay      boolean     NOT NULL,
	response    bytea, -- sealed
	PRIMARY KEY (seq, destination, number)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

-- What erasure and retention delete.
CREATE TABLE bonafide_payloads (
	seq              bigint PRIMARY KEY,
	external_id_hash text   COLLATE "C",
	vault            bytea  NOT NULL, -- sealed
	payload          bytea  NOT NULL  -- sealed, so it does not compress
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE bonafide_payloads ALTER payload SET STORAGE EXTERNAL;
CREATE INDEX bonafide_payloads_by_external_id ON bonafide_payloads (external_id_hash, seq) WHERE external_id_hash IS NOT NULL;

-- The pending deliveries, in a table that stays small and so is vacuumed often.
CREATE TABLE bonafide_backlog (
	seq         bigint      NOT NULL,
	destination text        COLLATE "C" NOT NULL,
	endpoint    text        COLLATE "C" NOT NULL,
	lane        smallint    NOT NULL, -- 0 untried, 1 failed in an outage, 2 failed on its own account
	due_at      timestamptz NOT NULL, -- on the database's clock
	envelope    text        COLLATE "C",
	created_at  timestamptz NOT NULL,
	behind      bigint, -- in an ordered queue, the seq of a delivery that must go first
	PRIMARY KEY (seq, destination)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX bonafide_backlog_in_turn ON bonafide_backlog (endpoint, destination, lane, due_at, seq) WHERE behind IS NULL;
CREATE INDEX bonafide_backlog_parked ON bonafide_backlog (endpoint, destination, behind) WHERE behind IS NOT NULL;
CREATE INDEX bonafide_backlog_by_envelope ON bonafide_backlog (envelope, endpoint, destination, created_at, seq) WHERE envelope IS NOT NULL;

-- Attempts in flight. They are apart from the backlog, since one that is discarded or replayed is still in flight.
CREATE TABLE bonafide_leases (
	seq         bigint      NOT NULL,
	destination text        COLLATE "C" NOT NULL,
	endpoint    text        COLLATE "C" NOT NULL,
	envelope    text        COLLATE "C",
	token       bigint      NOT NULL,
	held_until  timestamptz NOT NULL,
	PRIMARY KEY (seq, destination)
);
CREATE INDEX bonafide_leases_by_token ON bonafide_leases (token);
CREATE INDEX bonafide_leases_by_envelope ON bonafide_leases (envelope) WHERE envelope IS NOT NULL;

-- Pass-through requests in flight.
CREATE TABLE bonafide_claims (
	endpoint   text        COLLATE "C" NOT NULL,
	id         text        COLLATE "C" NOT NULL,
	token      bigint      NOT NULL,
	held_until timestamptz NOT NULL,
	PRIMARY KEY (id, endpoint)
);

-- How many events there are of each kind: the sum of its rows. Writers only add rows, so none waits for another.
CREATE TABLE bonafide_counts (
	id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	endpoint   text   NOT NULL,
	payload    text   NOT NULL,
	key_id     text   NOT NULL,
	deliveries jsonb  NOT NULL, -- the state at each destination
	events     bigint NOT NULL
);

-- The highest seq that retention has removed, so that the head never falls.
CREATE TABLE bonafide_forgotten (seq bigint PRIMARY KEY);

CREATE TABLE bonafide_settings (key text COLLATE "C" PRIMARY KEY, value bytea NOT NULL);
