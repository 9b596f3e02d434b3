package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// Transactions commit in another order than they draw seqs. So before it draws
// any, each one posts how far the sequence has come, as the key of a shared
// advisory lock. Other nodes see that at once in pg_locks, and it goes when the
// transaction ends. No event can still appear at or below the lowest post.
const (
	lastSeq = `greatest((SELECT max(seq) FROM bonafide_events), (SELECT max(seq) FROM bonafide_forgotten), 0)`

	// A key has room for the low 32 bits. The second lock keeps out skipSQL.
	postSQL = `SELECT greatest(drawn, ` + lastSeq + `),
			pg_advisory_xact_lock_shared('bonafide_seq'::regclass::int, drawn::bit(32)::int),
			pg_advisory_xact_lock_shared('bonafide_forgotten'::regclass::int, 0)
		FROM coalesce(pg_sequence_last_value('bonafide_seq'), 0) drawn`

	postsSQL = `SELECT objid FROM pg_locks
		WHERE locktype = 'advisory' AND classid = 'bonafide_seq'::regclass AND objsubid = 2
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

	drawSQL = `SELECT nextval('bonafide_seq') FROM (` + seqsOfKeys + `) stored (seq) WHERE seq IS NULL`

	// While setval runs nobody else may draw, or it could set the sequence back.
	lockSequenceSQL = `SELECT pg_advisory_xact_lock('bonafide_forgotten'::regclass::int, 0)`
	skipSQL         = `SELECT CASE WHEN nextval('bonafide_seq') < wanted THEN setval('bonafide_seq', wanted) ELSE currval('bonafide_seq') END
		FROM unnest($1::bigint[]) wanted`
)

// Head implements [dedup.Store].
func (s *Store) Head(ctx context.Context) (dedup.Head, error) {
	var (
		last, unsettled uint64
		standby         bool
		post            uint32
	)
	err := s.send(ctx, func(statements *pgx.Batch) {
		// In this order: whoever drew a seq below the last had posted by then.
		scan(statements.Queue(`SELECT `+lastSeq+`, pg_is_in_recovery()`), &last, &standby)
		each(statements.Queue(postsSQL), func() {
			if below := int32(uint32(last) - post); below > 0 {
				unsettled = max(unsettled, uint64(below))
			}
		}, &post)
	})
	if standby { // which does not see the primary's locks
		unsettled = last
	}
	return dedup.Head{Last: last, Settled: last - min(last, unsettled)}, err
}

// numbering gives a batch's new events their seqs.
type numbering struct {
	// head is where [dedup.Plan] counts from, which gives each new event the least seq that it may have.
	head  uint64
	drawn []uint64
}

// reserve draws a seq for each id that is not stored. The ids must be locked.
func (n *numbering) reserve(statements *pgx.Batch, changes []*dedup.Change) {
	var candidates keys
	seen := map[dedup.Key]bool{}
	for _, change := range changes {
		if change.Seq == 0 && change.Edit != nil && !seen[change.Key] {
			seen[change.Key] = true
			candidates.addKey(change.Key)
		}
	}
	if len(seen) == 0 {
		return
	}
	scan(statements.Queue(postSQL), &n.head, nil, nil)
	var seq uint64
	each(candidates.queue(statements, drawSQL), func() { n.drawn = append(n.drawn, seq) }, &seq)
}

// assign numbers the new events. It takes a round trip only if the drawn seqs do
// not serve: a backup brings higher ones, an id is forgotten and back in one
// batch, or the sequence is behind the table, as it is on a logical replica.
func (n *numbering) assign(ctx context.Context, conn *pgx.Conn, writes []*dedup.Write) error {
	var (
		rest   []*dedup.Event
		wanted []uint64
	)
	for _, write := range writes {
		e := write.After
		if write.Before != nil || e == nil {
			continue
		}
		for len(n.drawn) > 0 && n.drawn[0] < e.Seq {
			n.drawn = n.drawn[1:]
		}
		if len(n.drawn) == 0 {
			rest = append(rest, e)
			wanted = append(wanted, e.Seq)
			continue
		}
		e.Seq = n.drawn[0]
		n.drawn = n.drawn[1:]
	}
	if len(rest) == 0 {
		return nil
	}
	return roundTrip(ctx, conn, func(statements *pgx.Batch) {
		var seq uint64
		statements.Queue(lockSequenceSQL)
		each(statements.Queue(skipSQL, wanted), func() {
			rest[0].Seq = seq
			rest = rest[1:]
		}, &seq)
	})
}
