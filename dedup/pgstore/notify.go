package pgstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const (
	channel = "bonafide_changed"
	// announceInterval is the least time between a node's notifications.
	announceInterval = 25 * time.Millisecond
	// pollInterval is how often a node that cannot listen supposes a change.
	pollInterval = 250 * time.Millisecond
	// quietInterval is how long a listener hears nothing before it checks its connection.
	quietInterval = 5 * time.Second
)

var errPooled = errors.New("the connection goes through a pooler")

// Changed implements [dedup.Store].
func (s *Store) Changed() <-chan struct{} { return s.changed.Next() }

func (s *Store) signalChange() {
	s.changed.Fire()
	select {
	case s.unannounced <- struct{}{}:
	default:
	}
}

// announce tells other nodes of this one's changes. It does so apart from the
// writes, since transactions that notify commit one at a time, across the whole server.
func (s *Store) announce() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.unannounced:
		}
		// If this fails, listeners look for themselves after quietInterval.
		_ = s.send(s.ctx, func(statements *pgx.Batch) {
			statements.Queue(`SELECT pg_notify($1, $2)`, channel, s.node)
		})
		sleep.For(s.ctx, announceInterval)
	}
}

// listen passes on other nodes' changes, and polls whenever it cannot hear them.
func (s *Store) listen() {
	for s.ctx.Err() == nil {
		pollFor := time.Second
		if errors.Is(s.listenOnce(), errPooled) {
			pollFor = time.Hour
		}
		for start := time.Now(); time.Since(start) < pollFor && sleep.For(s.ctx, pollInterval); {
			s.changed.Fire()
		}
	}
}

func (s *Store) listenOnce() error {
	ctx, cancel := context.WithTimeout(s.ctx, callTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, s.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)

	if err := inspectConnection(ctx, conn); err != nil {
		return err
	}
	if sessionOf(conn) == nil { // LISTEN would stay on a server connection, and notify whoever had that next
		return errPooled
	}
	if _, err := conn.Exec(ctx, `LISTEN `+channel); err != nil {
		return err
	}
	for {
		s.changed.Fire()
		if err := s.awaitOthers(conn); err != nil {
			return err
		}
	}
}

// awaitOthers returns after another node's notification, or a quiet time on a connection that still works.
func (s *Store) awaitOthers(conn *pgx.Conn) error {
	quiet, cancelQuiet := context.WithTimeout(s.ctx, quietInterval)
	defer cancelQuiet()
	for {
		notice, err := conn.WaitForNotification(quiet)
		if err != nil {
			break
		}
		if notice.Payload != s.node {
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(s.ctx, quietInterval)
	defer cancel()
	return conn.Ping(ctx)
}
