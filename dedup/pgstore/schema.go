package pgstore

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// formatVersion is that of schema.sql. A change to the tables needs a new one, and an upgrade.
const formatVersion = 2

//go:embed schema.sql
var schemaSQL string

const (
	// An upgrade takes as long as the tables are large.
	migrationTimeout   = 24 * time.Hour
	migrationIdleLimit = 30 * time.Second

	// Tables that are further along the search path are upgraded where they are.
	useOwnSchemaSQL = `SELECT set_config('search_path', relnamespace::regnamespace::text, true)
		FROM pg_class WHERE oid = to_regclass('bonafide_versions')`

	// Nodes of format 1 take this same lock for each write.
	lockSchemaSQL = `SELECT pg_advisory_xact_lock(hashtextextended('bonafide ' || current_schema(), 0))`

	// This reads pg_class as of the statement. to_regclass may answer from a cache that is older than the lock.
	hasTablesSQL = `SELECT EXISTS (SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relname = 'bonafide_versions' AND nspname = ANY(current_schemas(false)))`
)

// migrate brings the tables up to date, in one transaction. If they are, it only reads.
func (s *Store) migrate(ctx context.Context) error {
	var version int
	err := s.call(ctx, callTimeout, func(ctx context.Context, conn *pgx.Conn) (err error) {
		version, err = storedVersion(ctx, conn)
		return err
	})
	if code(err) == codeNoPrivilege {
		return fmt.Errorf("%w: %w", err, errNoPrivilege)
	}
	if err != nil || version == formatVersion {
		return err
	}
	err = s.call(ctx, migrationTimeout, migrateAlone)
	switch code(err) {
	case codeNoPrivilege:
		return fmt.Errorf("%w; to create or upgrade the tables, connect once as a role that owns them and may CREATE in their schema", err)
	case codeNoSchema:
		return fmt.Errorf("%w; create the schema that search_path names, and grant the role USAGE on it", err)
	default:
		return err
	}
}

// storedVersion returns zero if there are no tables.
func storedVersion(ctx context.Context, conn *pgx.Conn) (version int, err error) {
	var hasTables bool
	err = roundTrip(ctx, conn, func(statements *pgx.Batch) { scan(statements.Queue(hasTablesSQL), &hasTables) })
	if err != nil || !hasTables {
		return 0, err
	}
	err = roundTrip(ctx, conn, func(statements *pgx.Batch) {
		scan(statements.Queue(`SELECT coalesce(max(version), 0) FROM bonafide_versions`), &version)
	})
	if err != nil {
		return 0, err
	}
	return version, codec.CheckFormat("the database", version, formatVersion)
}

// migrateAlone waits its turn among the nodes that start together, and does what is then left to do.
func migrateAlone(ctx context.Context, conn *pgx.Conn) error {
	err := roundTrip(ctx, conn, func(statements *pgx.Batch) {
		begin(statements, migrationIdleLimit, true)
		statements.Queue(`SET LOCAL statement_timeout = 0`)
		statements.Queue(useOwnSchemaSQL)
		statements.Queue(lockSchemaSQL)
	})
	if err != nil {
		return err
	}
	version, err := storedVersion(ctx, conn)
	if err != nil {
		return err
	}
	switch version {
	case 0:
		_, err = conn.Exec(ctx, `CREATE TABLE IF NOT EXISTS bonafide_versions (version integer PRIMARY KEY);`+schemaSQL)
	case 1:
		err = upgradeFormat1(ctx, conn)
	}
	if err != nil {
		return err
	}
	return roundTrip(ctx, conn, func(statements *pgx.Batch) {
		statements.Queue(`INSERT INTO bonafide_versions VALUES ($1) ON CONFLICT DO NOTHING`, formatVersion)
		statements.Queue(`COMMIT`)
	})
}
