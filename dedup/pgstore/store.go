// Package pgstore is the [dedup.Store] that several nodes share, on PostgreSQL.
//
// Each node writes in batches, and the batches of all nodes take turns under
// one advisory lock. That makes Seq the order of commits, which followers rely
// on, and rules out deadlocks. Claims and leases expire on the database's clock.
package pgstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/batch"
)

const (
	// callTimeout leaves time to answer 503 before the sender gives up at 10 s.
	callTimeout = 8 * time.Second
	batchWeight = 4 << 20

	lockWrites = `SELECT pg_advisory_xact_lock(hashtextextended('bonafide ' || current_schema(), 0))`
	lockQueue  = `SELECT pg_advisory_xact_lock(hashtextextended('bonafide ' || current_schema() || ' ' || $1, 0))`
	channel    = "bonafide_changed"
	announce   = `SELECT pg_notify('` + channel + `', $1)`
)

// Store implements [dedup.Store].
type Store struct {
	pool    *pgxpool.Pool
	node    string // tells this node's notifications from others'
	writes  *batch.Group[*dedup.Change]
	claims  *batch.Group[*claim]
	changed batch.Signal

	ctx      context.Context // ends with Close
	stop     context.CancelFunc
	listener sync.WaitGroup
}

var _ dedup.Store = (*Store)(nil)

func parse(dsn string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil || dsn == "" {
		// The parser's message quotes the string, and cannot always find the password in it.
		return nil, errors.New("the PostgreSQL connection string is empty or malformed; write it like postgres://user:password@host/database")
	}
	return config, nil
}

// Describe checks a connection string, and names its database without its password.
func Describe(dsn string) (string, error) {
	config, err := parse(dsn)
	if err != nil {
		return "", err
	}
	c := config.ConnConfig
	name := fmt.Sprintf("%s:%d/%s", c.Host, c.Port, c.Database)
	if schema := c.RuntimeParams["search_path"]; schema != "" {
		name += "/" + schema
	}
	return name, nil
}

// Open connects, and creates or upgrades the tables.
func Open(ctx context.Context, dsn string) (*Store, error) {
	config, err := parse(dsn)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(dsn, "pool_max_conns") {
		config.MaxConns = 8
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 3 * time.Second
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		// A commit must be durable whatever the server's default. A node that
		// freezes must not keep the write lock. And plans are made once, often
		// while the tables are empty, when a scan would look cheaper than an index.
		_, err := conn.Exec(ctx, `
			SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
			SET default_transaction_isolation = 'read committed';
			SET idle_in_transaction_session_timeout = '5s';
			SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
			SET jit = off; SET plan_cache_mode = force_generic_plan`)
		return err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return migrate(ctx, tx) }); err != nil {
		pool.Close()
		return nil, fmt.Errorf("PostgreSQL: %w", err)
	}
	s := &Store{pool: pool, node: rand.Text()}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.writes = batch.NewGroup(batchWeight, (*dedup.Change).Weight, s.commit)
	s.claims = batch.NewGroup(1000, func(*claim) int { return 1 }, s.commitClaims)
	s.listener.Go(s.listen)
	return s, nil
}

// call runs use on a connection, within callTimeout. The pool closes a
// connection that comes back inside a transaction, which rolls that back.
func (s *Store) call(ctx context.Context, use func(context.Context, *pgxpool.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		err := use(ctx, conn)
		if ctx.Err() == nil && conn.Conn().IsClosed() {
			s.pool.Reset() // the server went away, so the idle connections are dead too
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	return nil
}

// send runs a batch in one round trip and, unless it has a BEGIN, as one transaction.
func (s *Store) send(ctx context.Context, statements *pgx.Batch) error {
	return s.call(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		return conn.SendBatch(ctx, statements).Close()
	})
}

// each calls visit after scanning each of a statement's rows into targets.
func each(statement *pgx.QueuedQuery, visit func() error, targets ...any) {
	statement.Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, visit)
		return err
	})
}

// listen passes on other nodes' changes. It also fires after any gap in listening.
func (s *Store) listen() {
	for s.ctx.Err() == nil {
		if conn, err := pgx.ConnectConfig(s.ctx, s.pool.Config().ConnConfig); err == nil {
			_, err = conn.Exec(s.ctx, "LISTEN "+channel)
			for s.changed.Fire(); err == nil; {
				notice, waitErr := conn.WaitForNotification(s.ctx)
				if err = waitErr; err == nil && notice.Payload != s.node {
					s.changed.Fire()
				}
			}
			_ = conn.Close(s.ctx)
		}
		select {
		case <-s.ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

// Changed implements [dedup.Store].
func (s *Store) Changed() <-chan struct{} { return s.changed.Next() }

// Settings implements [dedup.Store].
func (s *Store) Settings(ctx context.Context, prefix string) (map[string][]byte, error) {
	var (
		statements pgx.Batch
		name       string
		value      []byte
	)
	settings := map[string][]byte{}
	each(statements.Queue(`SELECT name, value FROM bonafide_settings WHERE name >= $1 AND starts_with(name, $1)`, prefix), func() error {
		settings[name] = value
		return nil
	}, &name, &value)
	return settings, s.send(ctx, &statements)
}

// EditSetting implements [dedup.Store].
func (s *Store) EditSetting(ctx context.Context, name string, edit func([]byte) []byte) error {
	var value []byte
	return s.write(ctx, func(read *pgx.Batch) {
		each(read.Queue(`DELETE FROM bonafide_settings WHERE name = $1 RETURNING value`, name), func() error { return nil }, &value)
	}, func(write *pgx.Batch) error {
		if value = edit(value); value != nil {
			write.Queue(`INSERT INTO bonafide_settings VALUES ($1, $2)`, name, value)
		}
		return nil
	})
}

// write makes one transaction under the write lock, in two round trips.
func (s *Store) write(ctx context.Context, read func(*pgx.Batch), write func(*pgx.Batch) error) error {
	err := s.call(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		var first, second pgx.Batch
		first.Queue("BEGIN")
		first.Queue(lockWrites)
		read(&first)
		if err := conn.SendBatch(ctx, &first).Close(); err != nil {
			return err
		}
		if err := write(&second); err != nil {
			return err
		}
		second.Queue(announce, s.node)
		second.Queue("COMMIT")
		return conn.SendBatch(ctx, &second).Close()
	})
	if err == nil {
		s.changed.Fire()
	}
	return err
}

// Note implements [dedup.Store]. The node that takes over could not read a local note.
func (*Store) Note([]byte) bool { return false }

// Notes implements [dedup.Store].
func (*Store) Notes() [][]byte { return nil }

// Purge implements [dedup.Store]. Erasing deleted the rows. What the server
// keeps of deleted rows, in its heap, its log and its backups, is out of reach.
func (*Store) Purge(context.Context) error { return nil }

// Reclaim implements [dedup.Store]. Autovacuum makes the space of payloads
// reusable; this clears the holds of nodes that died.
func (s *Store) Reclaim(ctx context.Context) error {
	var statements pgx.Batch
	statements.Queue(lockWrites)
	statements.Queue(`DELETE FROM bonafide_claims WHERE lease_until < now() - interval '1 hour'`)
	statements.Queue(`DELETE FROM bonafide_leases WHERE lease_until < now() - interval '1 hour'`)
	return s.send(ctx, &statements)
}

// Health implements [dedup.Store].
func (s *Store) Health(ctx context.Context) (health dedup.Health) {
	health.Refusing = s.call(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		return conn.QueryRow(ctx, `SELECT pg_total_relation_size('bonafide_events') + pg_total_relation_size('bonafide_payloads')
			+ pg_total_relation_size('bonafide_queue')`).Scan(&health.Size)
	})
	return health
}

// Close implements [dedup.Store].
func (s *Store) Close() error {
	s.writes.Close()
	s.claims.Close()
	s.stop()
	s.listener.Wait()
	s.pool.Close()
	s.changed.Fire()
	return nil
}
