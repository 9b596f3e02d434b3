package pgstore

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// Apply implements [dedup.Store].
func (s *Store) Apply(_ context.Context, changes ...*dedup.Change) error {
	return s.writes.Do(changes...)
}

// commit makes a batch in one transaction of two round trips: lock and read, then write.
func (s *Store) commit(changes []*dedup.Change) error {
	writes, counted, err := s.transact(s.ctx, changes, `COMMIT`)
	if err != nil {
		s.noteWrite(err)
		return err
	}
	// Another kind of write may work where an event does not.
	if slices.ContainsFunc(writes, func(w *dedup.Write) bool { return w.NewVault() != nil }) {
		s.noteWrite(nil)
	}
	s.unfolded.Add(int64(counted))
	s.signalChange(dedup.QueuesOfBatch(changes, writes))
	return nil
}

// transact makes changes, and ends with the statement end. It returns its writes, and how many rows it added to the counts.
func (s *Store) transact(ctx context.Context, changes []*dedup.Change, end string) (writes []*dedup.Write, counted int, err error) {
	err = s.call(ctx, callTimeout, func(ctx context.Context, conn *pgx.Conn) error {
		var (
			stored  storedEvents
			numbers numbering
		)
		released := map[ticketID]bool{}
		err := preparedTrip(ctx, conn, func(statements *pgx.Batch) {
			begin(statements, idleLimitFor(changes), true)
			stored.lockAndLoad(statements, changes)
			releaseTickets(statements, changes, released)
			numbers.reserve(statements, changes)
		})
		if err != nil {
			return err
		}
		for _, change := range changes {
			id := ticketIDOf(change)
			change.TicketLost = change.Ticket.Token != 0 && !released[id]
			delete(released, id)
		}
		writes, err = dedup.Plan(changes, &numbers.head, stored.of)
		if err != nil {
			return err
		}
		if err := numbers.assign(ctx, conn, writes); err != nil {
			return err
		}
		return preparedTrip(ctx, conn, func(statements *pgx.Batch) {
			writeRecords(statements, writes)
			writePayloads(statements, writes)
			writeBacklog(statements, writes)
			counted = writeCounts(statements, writes)
			statements.Queue(end)
		})
	})
	return writes, counted, err
}

// idleLimitFor gives a batch a second more for each megabyte that it must upload.
func idleLimitFor(changes []*dedup.Change) time.Duration {
	size := 0
	for _, change := range changes {
		size += len(change.Payload)
	}
	return min(usualIdleLimit+time.Duration(size>>20)*time.Second, callTimeout)
}

type storedEvents struct {
	bySeq map[uint64]*dedup.Event
	byKey map[dedup.Key]*dedup.Event
}

const ofBatch = ` FROM bonafide_events e WHERE seq = ANY(ARRAY(` + seqsOfKeys + `) || $3::bigint[])`

// lockAndLoad locks ids and then rows, each in a fixed order. It reads in a
// later statement, whose snapshot has all that the locks' last owners wrote.
func (s *storedEvents) lockAndLoad(statements *pgx.Batch, changes []*dedup.Change) {
	s.bySeq = map[uint64]*dedup.Event{}
	s.byKey = map[dedup.Key]*dedup.Event{}
	var (
		locked         keys
		endpoints, ids []string
		seqs           []uint64
	)
	for _, change := range changes {
		if change.Seq == 0 || change.Ticket.IsClaim() {
			locked.addKey(change.Key)
		}
		switch {
		case change.Edit == nil:
		case change.Seq != 0:
			seqs = append(seqs, change.Seq)
		default:
			endpoints = append(endpoints, escape(change.Key.Endpoint))
			ids = append(ids, escape(change.Key.ID))
		}
	}
	locked.queue(statements, lockKeysSQL)
	statements.Queue(`SELECT seq`+ofBatch+` ORDER BY seq FOR UPDATE`, endpoints, ids, seqs)
	eachEvent(statements.Queue(`SELECT `+eventColumns+ofBatch, endpoints, ids, seqs), func(e *dedup.Event) {
		s.bySeq[e.Seq] = e
		s.byKey[e.Key()] = e
	})
}

func (s *storedEvents) of(change *dedup.Change) (*dedup.Event, error) {
	if change.Seq != 0 {
		return s.bySeq[change.Seq], nil
	}
	return s.byKey[change.Key], nil
}

// ticketID tells one claim or lease from all others. Leases that were granted together share a token.
type ticketID struct {
	ticket dedup.Ticket
	seq    uint64
}

func ticketIDOf(change *dedup.Change) ticketID {
	if change.Ticket.IsClaim() {
		return ticketID{ticket: change.Ticket}
	}
	return ticketID{ticket: change.Ticket, seq: change.Seq}
}

const (
	releaseClaimsSQL = `DELETE FROM bonafide_claims
		WHERE (endpoint, id, token) IN (SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[]))
		RETURNING 0, '', token`

	releaseLeasesSQL = `DELETE FROM bonafide_leases
		WHERE seq = ANY($1) AND (seq, destination, token) IN (SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[]))
		RETURNING seq, destination, token`
)

// releaseTickets ends the claims and leases of changes, and notes in released those that were still good.
func releaseTickets(statements *pgx.Batch, changes []*dedup.Change, released map[ticketID]bool) {
	var claims, leases arrays
	for _, change := range changes {
		ticket := change.Ticket
		if ticket.IsClaim() {
			claims.add(escape(change.Key.Endpoint), escape(change.Key.ID), ticket.Token)
		} else if ticket.IsLease() {
			leases.add(change.Seq, escape(ticket.Destination), ticket.Token)
		}
	}
	var id ticketID
	note := func() { released[id] = true }
	targets := []any{&id.seq, (*text)(&id.ticket.Destination), &id.ticket.Token}
	each(claims.queue(statements, releaseClaimsSQL), note, targets...)
	each(leases.queue(statements, releaseLeasesSQL), note, targets...)
}
