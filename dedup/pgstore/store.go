// Package pgstore is the [dedup.Store] that several nodes share, on PostgreSQL.
// schema.sql has its tables.
//
// Each node writes in batches. A batch locks only its own ids and events, so
// nodes do not take turns. Nothing outlasts a transaction on a pooler's
// connection, and claims and leases expire on the database's clock.
package pgstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/batch"
)

const (
	batchBytes = 4 << 20
	// batchItems bounds a batch's locks on ids, which share the server's lock table.
	batchItems = 256
)

// Store implements [dedup.Store].
type Store struct {
	pool   *pgxpool.Pool
	writes *batch.Group[*dedup.Change]
	claims *batch.Group[*claim]

	node         string // tells this node's notifications from others'
	changed      batch.Signal
	queueChanged dedup.QueueSignals
	unannounced  *announcements
	listening    atomic.Bool

	unfolded    atomic.Int64 // rows that this node has added to bonafide_counts
	lastFailure atomic.Pointer[failure]

	ctx        context.Context // ends with Close
	stop       context.CancelFunc
	background sync.WaitGroup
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

// Open connects, and creates or upgrades the tables if they need it.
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
	if config.PingTimeout == 0 {
		config.PingTimeout = 2 * time.Second
	}
	config.AfterConnect = inspectConnection
	// Statements are unnamed, and so planned for their arguments, unless preparedTrip sends them.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}

	s := &Store{pool: pool, node: rand.Text(), unannounced: newAnnouncements()}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.writes = batch.NewGroup(batchBytes, weigh, s.commit)
	s.claims = batch.NewGroup(batchItems, func(*claim) int { return 1 }, s.commitClaims)
	s.background.Go(s.maintain) // already, since the node that is upgrading may be cut off
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.background.Go(s.listen)
	s.background.Go(s.poll)
	s.background.Go(s.announce)
	return s, nil
}

func weigh(change *dedup.Change) int { return max(change.Weight(), batchBytes/batchItems) }

// Shared implements [dedup.Store].
func (*Store) Shared() bool { return true }

// Close implements [dedup.Store].
func (s *Store) Close() error {
	s.writes.Close()
	s.claims.Close()
	s.stop()
	s.background.Wait()
	s.pool.Close()
	s.changed.Fire()
	s.queueChanged.FireAll()
	return nil
}
