package badgerstore

import (
	"bytes"
	"context"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// cursor returns the first seq of a set at or past from, in the direction of
// the listing; 0 if there is none.
type cursor func(from uint64) uint64

// List implements [dedup.Store]. Each condition gives a cursor, and they leapfrog
// until all agree, so the work follows the most selective of them.
func (s *Store) List(_ context.Context, q dedup.Query) (events []*dedup.Event, err error) {
	s.touch()
	err = s.read(func(r reader) error {
		from, to, step := q.After+1, r.head, uint64(1)
		if q.Before != 0 {
			to = min(to, q.Before-1)
		}
		if q.NewestFirst {
			from, to, step = to, from, ^uint64(0)
		}
		cursors := r.cursors(q)
		if !q.NewestFirst && len(cursors) == 0 {
			defer r.walk(q.Limit)()
		}
		f := &filter{class: q.Class, since: q.Since, until: q.Until}
		for _, index := range q.Indexes {
			f.tags = append(f.tags, tagOf(index))
		}
		cursors = append(cursors, func(from uint64) (seq uint64) {
			r.withCatalog(func(c *catalog) { seq = c.next(f, from, to, q.NewestFirst) })
			return seq
		})
		for seq := agree(cursors, from); seq != 0; seq = agree(cursors, seq+step) {
			e, err := r.shared(seq)
			if err != nil {
				return err
			}
			if !confirms(q, e) {
				continue
			}
			if events = append(events, e.Clone()); len(events) >= q.Limit {
				break
			}
		}
		return nil
	})
	return events, err
}

func agree(cursors []cursor, seq uint64) uint64 {
	for i, agreed := 0, 0; seq != 0 && agreed < len(cursors); i++ {
		if next := cursors[i%len(cursors)](seq); next == seq {
			agreed++
		} else {
			seq, agreed = next, 1
		}
	}
	return seq
}

func (r reader) cursors(q dedup.Query) (cursors []cursor) {
	if len(q.Seqs) > 0 {
		cursors = append(cursors, sliceCursor(slices.Clone(q.Seqs), q.NewestFirst))
	}
	if len(q.IDs) > 0 {
		cursors = append(cursors, sliceCursor(r.seqsNamed(byID, 0, q.IDs...), q.NewestFirst))
	}
	if q.Envelope != "" {
		cursors = append(cursors, sliceCursor(r.seqsNamed(byEnvelope, q.CreatedAfter, q.Envelope), q.NewestFirst))
	}
	return cursors
}

func (r reader) seqsNamed(kind nameKind, createdAfter dedup.Time, names ...string) (seqs []uint64) {
	for _, name := range names {
		for _, p := range r.named(kind, name) {
			if createdAfter == 0 || p.createdAt > createdAfter {
				seqs = append(seqs, p.seq)
			}
		}
	}
	return seqs
}

func sliceCursor(seqs []uint64, backward bool) cursor {
	slices.Sort(seqs)
	return func(from uint64) uint64 {
		i, found := slices.BinarySearch(seqs, from)
		if backward && !found {
			i--
		}
		if i < 0 || i >= len(seqs) {
			return 0
		}
		return seqs[i]
	}
}

// confirms checks on the record itself what the cursors said, since the catalog
// may be ahead of it, and knows names only by their hashes.
func confirms(q dedup.Query, e *dedup.Event) bool {
	if e == nil || e.ReceivedAt < q.Since || (q.Until != 0 && e.ReceivedAt >= q.Until) {
		return false
	}
	// Of a damaged event, the hashes are all that is known.
	if e.ID != "" && ((len(q.IDs) > 0 && !slices.Contains(q.IDs, e.ID)) || (q.Envelope != "" && e.Envelope != q.Envelope)) {
		return false
	}
	if len(q.Indexes) > 0 && !slices.ContainsFunc(q.Indexes, func(index []byte) bool { return bytes.Equal(index, e.Vault.Index) }) {
		return false
	}
	return q.Class == nil || q.Class(new(e.Class()))
}
