package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// callTimeout leaves time to answer 503 before the sender gives up at 10 s.
	callTimeout = 8 * time.Second
	// searchTimeout is for what may have to read a whole table.
	searchTimeout = time.Minute
	// usualIdleLimit is how long a transaction may keep its locks while the server waits for its node.
	usualIdleLimit = 3 * time.Second
)

// The SQLSTATE codes that the store tells apart.
const (
	codeReadOnly    = "25006"
	codeNoSchema    = "3F000"
	codeDeadlock    = "40P01"
	codeNoPrivilege = "42501"
	codeNoTable     = "42P01"
)

var (
	errReadOnly = errors.New("the database is read-only, as a standby is; " +
		"point the connection string at the primary, promote this server, or turn off default_transaction_read_only")
	// They are not made again unasked, which would wreck a pg_restore that is under way.
	errNoTables    = errors.New("put the bonafide_* tables back and it resumes by itself; to start empty, drop what is left of them and restart Caddy")
	errNoPrivilege = errors.New("the role lacks a privilege; grant it SELECT, INSERT, UPDATE and DELETE on the bonafide_* tables, " +
		"and USAGE and UPDATE on the sequence bonafide_seq")
)

func code(err error) string {
	if refusal, is := errors.AsType[*pgconn.PgError](err); is {
		return refusal.Code
	}
	return ""
}

// call runs use on a connection, and again if it is the victim of a deadlock.
// The pool closes a connection that comes back inside a transaction, which rolls that back.
func (s *Store) call(ctx context.Context, timeout time.Duration, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		err := s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
			err := use(ctx, conn.Conn())
			if ctx.Err() == nil && conn.Conn().IsClosed() {
				s.pool.Reset() // the server went away, so the idle connections are dead too
			}
			return err
		})
		switch {
		case err == nil:
			return nil
		case code(err) == codeDeadlock:
			continue
		case code(err) == codeReadOnly || errors.Is(err, errReadOnly):
			s.pool.Reset() // only a new connection can find the primary
			err = errReadOnly
		case code(err) == codeNoTable:
			err = fmt.Errorf("%w; %w", err, errNoTables)
		}
		return fmt.Errorf("PostgreSQL: %w", err)
	}
}

// send runs the statements that build queues, in one round trip. build may run again.
func (s *Store) send(ctx context.Context, build func(*pgx.Batch)) error {
	return s.call(ctx, callTimeout, func(ctx context.Context, conn *pgx.Conn) error {
		return roundTrip(ctx, conn, build)
	})
}

// search is send for reads of one snapshot, which may take long.
func (s *Store) search(ctx context.Context, build func(*pgx.Batch)) error {
	return s.call(ctx, searchTimeout, func(ctx context.Context, conn *pgx.Conn) error {
		return roundTrip(ctx, conn, func(statements *pgx.Batch) {
			statements.Queue(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
			// While statistics lag behind a large table, a lookup seems worth half a second of compiling.
			statements.Queue(`SET LOCAL jit = off`)
			build(statements)
			statements.Queue(`COMMIT`)
		})
	})
}

func roundTrip(ctx context.Context, conn *pgx.Conn, build func(*pgx.Batch)) error {
	var statements pgx.Batch
	build(&statements)
	return conn.SendBatch(ctx, &statements).Close()
}

// The lock is shared, so it stops nobody. It shows other nodes whose transaction this is, and its idle limit.
// The settings end with the transaction. Its statements touch few rows, by key, whatever their arguments:
// to plan or compile them for each run would take longer than the run.
const beginSQL = `SELECT pg_advisory_xact_lock_shared(hashtext('bonafide idle limit'), $1),
	set_config('idle_in_transaction_session_timeout', $2, true),
	set_config('plan_cache_mode', 'force_generic_plan', true),
	set_config('jit', 'off', true),
	set_config('synchronous_commit', CASE
		WHEN NOT $3 THEN 'off'
		WHEN current_setting('synchronous_commit') = 'off' THEN 'on'
		ELSE current_setting('synchronous_commit') END, true)`

// begin starts a transaction that writes. If durable, its commit waits for the disk whatever the server's default.
func begin(statements *pgx.Batch, idleLimit time.Duration, durable bool) {
	seconds := int(idleLimit.Seconds())
	statements.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	statements.Queue(beginSQL, seconds, strconv.Itoa(seconds)+"s", durable)
}

// beginGrant starts a transaction that only grants claims or leases. One that is lost in a crash
// of the database fences its owner off, so it need not wait for the disk.
func beginGrant(statements *pgx.Batch) { begin(statements, usualIdleLimit, false) }

// each calls visit after scanning each of a statement's rows into targets.
func each(statement *pgx.QueuedQuery, visit func(), targets ...any) {
	statement.Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, func() error {
			visit()
			return nil
		})
		return err
	})
}

// scan scans a statement's row, if it has one, into targets.
func scan(statement *pgx.QueuedQuery, targets ...any) { each(statement, func() {}, targets...) }

// arrays holds rows by column, for a statement that unnests them. So one statement serves a whole batch.
type arrays [][]any

func (a *arrays) add(row ...any) {
	if *a == nil {
		*a = make(arrays, len(row))
	}
	for i, value := range row {
		(*a)[i] = append((*a)[i], value)
	}
}

// queue adds sql to a batch, unless there are no rows for it.
func (a arrays) queue(statements *pgx.Batch, sql string) *pgx.QueuedQuery {
	if a == nil {
		return new(pgx.QueuedQuery)
	}
	args := make([]any, len(a))
	for i := range a {
		args[i] = a[i]
	}
	return statements.Queue(sql, args...)
}
