package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// planLifetime is how long a prepared statement keeps its plan. One that was made
// while a table was nearly empty scans it, and a table can grow by thousands of rows a second.
const planLifetime = time.Second

// directSession is what is known of a connection that does not go through a pooler.
type directSession struct{ plannedAt time.Time }

const sessionKey = "bonafide"

// inspectConnection notes whether a new connection is direct. A pooler makes up the process id that it greets with.
func inspectConnection(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var pid uint32
	if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&pid); err != nil {
		return err
	}
	if pid == conn.PgConn().PID() {
		conn.PgConn().CustomData()[sessionKey] = &directSession{plannedAt: time.Now()}
	}
	return nil
}

// sessionOf returns nil for a connection through a pooler, whose next transaction may be another application's.
func sessionOf(conn *pgx.Conn) *directSession {
	session, _ := conn.PgConn().CustomData()[sessionKey].(*directSession)
	return session
}

// preparedTrip is roundTrip for the statements of every event, which cost more
// to plan than to run. It prepares them, unless the connection goes through a pooler.
func preparedTrip(ctx context.Context, conn *pgx.Conn, build func(*pgx.Batch)) error {
	session := sessionOf(conn)
	if session == nil {
		return roundTrip(ctx, conn, build)
	}
	var statements pgx.Batch
	if time.Since(session.plannedAt) > planLifetime {
		session.plannedAt = time.Now()
		statements.Queue(`DISCARD PLANS`)
	}
	build(&statements)
	for _, statement := range statements.QueuedQueries {
		// Under its own text as its name, pgx prepares it once, and a batch finds it.
		if _, err := conn.Prepare(ctx, statement.SQL, statement.SQL); err != nil {
			return err
		}
	}
	return conn.SendBatch(ctx, &statements).Close()
}

// sendPrepared is send by way of preparedTrip.
func (s *Store) sendPrepared(ctx context.Context, build func(*pgx.Batch)) error {
	return s.call(ctx, callTimeout, func(ctx context.Context, conn *pgx.Conn) error {
		return preparedTrip(ctx, conn, build)
	})
}
