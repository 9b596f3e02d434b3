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
		cursors, err := r.cursors(q)
		if err != nil {
			return err
		}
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
			e, err := r.event(seq)
			if err != nil {
				return err
			}
			if !confirms(q, e) {
				continue
			}
			if events = append(events, e); len(events) >= q.Limit {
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

func (r reader) cursors(q dedup.Query) (cursors []cursor, err error) {
	if len(q.Seqs) > 0 {
		cursors = append(cursors, sliceCursor(slices.Clone(q.Seqs), q.NewestFirst))
	}
	if len(q.IDs) > 0 {
		seqs, err := r.seqsOfIDs(q.IDs)
		if err != nil {
			return nil, err
		}
		cursors = append(cursors, sliceCursor(seqs, q.NewestFirst))
	}
	if q.Envelope != "" {
		var seqs []uint64
		err := r.envelope(q.Envelope, q.CreatedAfter, func(p place) bool {
			seqs = append(seqs, p.seq)
			return true
		})
		if err != nil {
			return nil, err
		}
		cursors = append(cursors, sliceCursor(seqs, q.NewestFirst))
	}
	return cursors, nil
}

func (r reader) seqsOfIDs(ids []string) (seqs []uint64, err error) {
	endpoints := map[string]bool{}
	r.withCatalog(func(c *catalog) {
		for _, class := range c.classes[1:] {
			endpoints[class.Endpoint] = true
		}
	})
	for endpoint := range endpoints {
		for _, id := range ids {
			e, err := r.find(dedup.Key{Endpoint: endpoint, ID: id})
			if err != nil {
				return nil, err
			}
			if e != nil {
				seqs = append(seqs, e.Seq)
			}
		}
	}
	return seqs, nil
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
// may be ahead of it, and many external ids share a tag.
func confirms(q dedup.Query, e *dedup.Event) bool {
	if e == nil || e.ReceivedAt < q.Since || (q.Until != 0 && e.ReceivedAt >= q.Until) {
		return false
	}
	if len(q.Indexes) > 0 && !slices.ContainsFunc(q.Indexes, func(index []byte) bool { return bytes.Equal(index, e.Vault.Index) }) {
		return false
	}
	return q.Class == nil || q.Class(new(e.Class()))
}
