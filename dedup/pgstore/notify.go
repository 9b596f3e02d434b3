package pgstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const (
	// A notification on this channel is a node's name, a space, and a queue's name or nothing.
	channel = "bonafide_changed"
	// announceInterval is the least time between a node's notifications.
	announceInterval = 25 * time.Millisecond
	// pollInterval is how often a node that cannot listen looks for changes.
	pollInterval = 250 * time.Millisecond
	// listeningPollInterval is how often one that can looks for what nobody announces:
	// the end of a dead node's lease, or its last commit.
	listeningPollInterval = 2 * time.Second
	// quietInterval is how long a listener hears nothing before it checks its connection.
	quietInterval = 5 * time.Second
)

var errPooled = errors.New("the connection goes through a pooler")

// Changed implements [dedup.Store].
func (s *Store) Changed() <-chan struct{} { return s.changed.Next() }

// QueueChanged implements [dedup.Store].
func (s *Store) QueueChanged(queue dedup.Queue) <-chan struct{} { return s.queueChanged.Next(queue) }

// wake tells this node of a change, and of the queues that it concerns.
func (s *Store) wake(queues ...string) {
	s.changed.Fire()
	s.queueChanged.Fire(queues...)
}

// signalChange tells every node.
func (s *Store) signalChange(queues []string) {
	s.wake(queues...)
	s.unannounced.add(queues)
}

// announcements are the changes that other nodes have yet to be told of.
type announcements struct {
	waiting chan struct{}
	mu      sync.Mutex
	queues  map[string]bool
}

func newAnnouncements() *announcements {
	return &announcements{waiting: make(chan struct{}, 1), queues: map[string]bool{}}
}

func (a *announcements) add(queues []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, queue := range queues {
		a.queues[queue] = true
	}
	select {
	case a.waiting <- struct{}{}:
	default:
	}
}

// take returns the queues to announce. The empty name stands for a change that concerns none.
func (a *announcements) take() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.queues) == 0 {
		return []string{""}
	}
	queues := slices.Collect(maps.Keys(a.queues))
	clear(a.queues)
	return queues
}

// announce tells other nodes of this one's changes. It does so apart from the
// writes, since transactions that notify commit one at a time, across the whole server.
func (s *Store) announce() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.unannounced.waiting:
		}
		queues := escapeAll(s.unannounced.take())
		// If this fails, the others find the change when they poll.
		_ = s.send(s.ctx, func(statements *pgx.Batch) {
			statements.Queue(`SELECT pg_notify($1, $2 || ' ' || queue) FROM unnest($3::text[]) queue`, channel, s.node, queues)
		})
		sleep.For(s.ctx, announceInterval)
	}
}

// listen passes on other nodes' changes, whenever it can hear them.
func (s *Store) listen() {
	for s.ctx.Err() == nil {
		retryIn := time.Second
		if errors.Is(s.listenOnce(), errPooled) {
			retryIn = time.Hour
		}
		sleep.For(s.ctx, retryIn)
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
	s.listening.Store(true)
	defer s.listening.Store(false)
	s.pollOnce() // for what changed while nobody listened
	for {
		if err := s.receive(conn); err != nil {
			return err
		}
	}
}

// receive passes on one notification or, after a quiet time, checks that the connection still works.
func (s *Store) receive(conn *pgx.Conn) error {
	quiet, cancelQuiet := context.WithTimeout(s.ctx, quietInterval)
	defer cancelQuiet()
	notice, err := conn.WaitForNotification(quiet)
	if err != nil {
		ctx, cancel := context.WithTimeout(s.ctx, quietInterval)
		defer cancel()
		return conn.Ping(ctx)
	}
	node, queue, _ := strings.Cut(notice.Payload, " ")
	if node != s.node {
		s.wake(unescape(queue))
	}
	return nil
}

// poll finds the changes that no notification brings.
func (s *Store) poll() {
	var last time.Time
	for sleep.For(s.ctx, pollInterval) {
		if !s.listening.Load() || time.Since(last) >= listeningPollInterval {
			last = time.Now()
			s.pollOnce()
		}
	}
}

// This steps through the index from each queue that has a backlog to the next, so an idle one costs nothing.
const leasableQueuesSQL = `WITH RECURSIVE queues AS (
		(SELECT endpoint, destination FROM bonafide_backlog WHERE behind IS NULL ORDER BY 1, 2 LIMIT 1)
		UNION ALL
		SELECT next.* FROM queues q, LATERAL (
			SELECT endpoint, destination FROM bonafide_backlog
			WHERE behind IS NULL AND (endpoint, destination) > (q.endpoint, q.destination) ORDER BY 1, 2 LIMIT 1) next)
	SELECT endpoint, destination FROM queues q WHERE EXISTS (
		SELECT FROM (VALUES (0, 'infinity'), (1, now()), (2, now())) lanes (lane, due_by), LATERAL (
			SELECT FROM bonafide_backlog b
			WHERE endpoint = q.endpoint AND destination = q.destination AND behind IS NULL AND lane = lanes.lane AND due_at <= due_by
			AND (SELECT held_until > now() FROM bonafide_leases WHERE seq = b.seq AND destination = b.destination) IS NOT TRUE
			ORDER BY due_at, seq LIMIT 1) first)`

// pollOnce wakes the queues in which a delivery is due and not in flight. If it fails, the next poll finds them.
func (s *Store) pollOnce() {
	ctx, cancel := context.WithTimeout(s.ctx, callTimeout)
	defer cancel()
	var queues []string
	_ = s.search(ctx, func(statements *pgx.Batch) {
		var queue dedup.Queue
		each(statements.Queue(leasableQueuesSQL), func() { queues = append(queues, queue.String()) },
			(*text)(&queue.Endpoint), (*text)(&queue.Destination))
	})
	s.wake(queues...)
}
