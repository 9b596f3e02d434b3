package badgerstore

import (
	"bytes"
	"context"
	"slices"

	"github.com/dgraph-io/badger/v4"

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
		cursors, release, err := r.cursors(q)
		if err != nil {
			return err
		}
		defer release()
		f := &filter{class: q.Class, since: q.Since, until: q.Until}
		cursors = append(cursors, func(from uint64) (seq uint64) {
			r.withCatalog(func(c *catalog) { seq = c.next(f, from, to, q.NewestFirst) })
			return seq
		})
		for seq := agree(cursors, from); seq != 0; seq = agree(cursors, seq+step) {
			e, err := r.event(seq)
			if err != nil {
				return err
			}
			if e == nil || e.ReceivedAt < q.Since || (q.Until != 0 && e.ReceivedAt >= q.Until) {
				continue
			}
			if q.Class != nil { // the catalog may have moved on since this view
				if class := e.Class(); !q.Class(&class) {
					continue
				}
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

func (r reader) cursors(q dedup.Query) (cursors []cursor, release func(), err error) {
	if len(q.Seqs) > 0 {
		cursors = append(cursors, sliceCursor(slices.Clone(q.Seqs), q.NewestFirst))
	}
	if len(q.IDs) > 0 {
		seqs, err := r.seqsOfIDs(q.IDs)
		if err != nil {
			return nil, nil, err
		}
		cursors = append(cursors, sliceCursor(seqs, q.NewestFirst))
	}
	if q.Envelope != "" {
		var seqs []uint64
		err := r.scan(envelopePrefix(q.Envelope), envelopeKey(q.Envelope, q.CreatedAfter+1, 0), func(key, _ []byte) error {
			seqs = append(seqs, lastNumber(key))
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
		cursors = append(cursors, sliceCursor(seqs, q.NewestFirst))
	}
	if len(q.Indexes) == 0 {
		return cursors, func() {}, nil
	}
	it := r.txn.NewIterator(badger.IteratorOptions{Reverse: q.NewestFirst, Prefix: []byte{tableExternal}})
	return append(cursors, externalCursor(it, q.Indexes, q.NewestFirst)), it.Close, nil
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

// externalCursor walks the index in place: one customer may have most of the events.
func externalCursor(it *badger.Iterator, indexes [][]byte, backward bool) cursor {
	indexes = slices.Clone(indexes)
	return func(from uint64) (nearest uint64) {
		indexes = slices.DeleteFunc(indexes, func(index []byte) (exhausted bool) {
			key := externalKey(index, from)
			if it.Seek(key); !it.Valid() || !bytes.HasPrefix(it.Item().Key(), key[:len(key)-8]) {
				return true
			}
			if seq := lastNumber(it.Item().Key()); nearest == 0 || (seq > nearest) == backward {
				nearest = seq
			}
			return false
		})
		return nearest
	}
}
