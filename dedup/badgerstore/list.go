package badgerstore

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// stretchSeqs bounds what a search reads at a time, since a wipe waits for it.
const stretchSeqs = 8 * spanSeqs

// search is a query under way. It narrows the query's own bounds as it goes.
type search struct {
	dedup.Query
	store  *Store
	states stateSet
	// lists is true if the events are wanted, and not only their number.
	lists bool
	// digestsSuffice is true for a count that need decode no record.
	digestsSuffice bool
	// matched has the records of the stretch in hand, and events those of the earlier ones.
	matched []*record
	events  []*dedup.Event
	found   int
}

// List implements [dedup.Store].
func (s *Store) List(ctx context.Context, query dedup.Query) ([]*dedup.Event, error) {
	q := s.newSearch(query)
	q.lists = true
	err := q.run(ctx)
	return q.events, err
}

// Count implements [dedup.Store].
func (s *Store) Count(ctx context.Context, query dedup.Query) (int, error) {
	q := s.newSearch(query)
	q.digestsSuffice = q.countsAlone()
	err := q.run(ctx)
	return q.found, err
}

func (s *Store) newSearch(query dedup.Query) *search {
	states := statesWhere(func(state dedup.State) bool {
		return len(query.States) == 0 || slices.Contains(query.States, state)
	})
	if query.Unfinished && len(query.States) == 0 {
		states = statesWhere(func(state dedup.State) bool { return !state.Finished() })
	}
	return &search{Query: query, store: s, states: states}
}

// countsAlone reports whether the query is so plain that a span wholly within its bounds need not be read to count it.
func (q *search) countsAlone() bool {
	plain := dedup.Query{States: q.States, Since: q.Since, Until: q.Until, After: q.After, Before: q.Before, Limit: q.Limit}
	return len(q.States) <= 1 && reflect.DeepEqual(q.Query, plain)
}

// countWhole counts a span without reading it, if it may.
func (q *search) countWhole(sp *span, next, end uint64) (counted bool) {
	if !q.digestsSuffice || end-next != spanSeqs-1 || !q.InRange(next, sp.earliest) || !q.InRange(end, sp.latest) {
		return false
	}
	if len(q.States) == 0 {
		q.found += int(sp.events)
	} else {
		q.found += sp.inStates(q.states)
	}
	return true
}

func (q *search) over() bool { return q.After+1 >= q.Before || (q.Limit > 0 && q.found >= q.Limit) }

func (q *search) run(ctx context.Context) error {
	head, err := q.store.Head(ctx)
	q.Before = min(cmp.Or(q.Before, head.Last+1), head.Last+1)
	for err == nil && !q.over() {
		err = q.store.withReader(func(x *index) error {
			if err := x.view(func(v view) error { return q.advance(x, v) }); err != nil {
				return err
			}
			return q.collect()
		})
		err = cmp.Or(err, ctx.Err())
	}
	return err
}

// collect gives the matched events their vaults. It reads the log forwards even for
// a search that goes back, since the kernel reads ahead, which is several times as fast.
func (q *search) collect() error {
	for _, r := range q.matched {
		q.events = append(q.events, r.Event)
	}
	if q.NewestFirst {
		slices.Reverse(q.matched)
	}
	for _, r := range q.matched {
		if err := q.store.loadVault(r); err != nil {
			return err
		}
	}
	q.matched = nil
	return nil
}

// advance searches one stretch.
func (q *search) advance(x *index, v view) error {
	if len(q.Seqs)+len(q.IDs) > 0 {
		seqs, err := q.named(v)
		return cmp.Or(err, q.examineAll(v, seqs, len(seqs)+1))
	}
	from, to := q.nextStretch(x)
	if q.over() {
		return nil
	}
	if prefixes := q.prefixes(); prefixes != nil {
		most := min(cmp.Or(4*q.Limit, stretchSeqs), stretchSeqs)
		seqs, err := q.pointedTo(v, prefixes, from, most)
		return cmp.Or(err, q.examineAll(v, seqs, most))
	}
	err := v.scan([]byte{tableEvent}, eventKey(from), q.NewestFirst, func(key, value []byte) (bool, error) {
		seq, d := seqAtEnd(key), decodeDigest(value)
		if seq < min(from, to) || seq > max(from, to) {
			return false, nil
		}
		if d.states&q.states == 0 || !q.InRange(seq, d.received) {
			return true, nil
		}
		if q.digestsSuffice {
			q.found++
			return true, nil
		}
		r, err := decodeRecord(key, value)
		if err == nil {
			err = q.examine(r)
		}
		return !q.over(), err
	})
	q.pass(to)
	return err
}

// pass moves the search beyond a seq.
func (q *search) pass(seq uint64) {
	if q.NewestFirst {
		q.Before = min(q.Before, seq)
	} else {
		q.After = max(q.After, seq)
	}
}

// ahead returns the next seq of the search, and the last one of its span.
func (q *search) ahead() (next, endOfSpan uint64) {
	if q.NewestFirst {
		return q.Before - 1, max(q.After+1, (q.Before-1)&^(spanSeqs-1))
	}
	return q.After + 1, min(q.Before-1, (q.After+1)|(spanSeqs-1))
}

// nextStretch passes the spans that cannot match, and returns the run of those after them that can.
func (q *search) nextStretch(x *index) (from, to uint64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for !q.over() {
		next, end := q.ahead()
		sp := x.spans[next/spanSeqs]
		if sp.mayMatch(&q.Query, q.states) && !q.countWhole(sp, next, end) {
			break
		}
		q.pass(end)
	}
	from, to = q.ahead()
	beyond := *q
	for range stretchSeqs / spanSeqs {
		next, end := beyond.ahead()
		if beyond.over() || q.digestsSuffice || !x.spans[next/spanSeqs].mayMatch(&q.Query, q.states) {
			break
		}
		to = end
		beyond.pass(end)
	}
	return from, to
}

// named returns the seqs that the query gives, or those of its ids.
func (q *search) named(v view) (seqs []uint64, err error) {
	if len(q.Seqs) > 0 {
		return slices.Clone(q.Seqs), nil
	}
	for _, id := range q.IDs {
		err := v.scan(idPrefix(id), nil, false, func(_, value []byte) (bool, error) {
			seqs = append(seqs, seqAtEnd(value))
			return true, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return seqs, nil
}

// prefixes returns those of the keys that lead to every match, or nil if there are none such.
func (q *search) prefixes() (prefixes [][]byte) {
	if q.Envelope != "" {
		return [][]byte{envelopePrefix(q.Envelope)}
	}
	for _, index := range q.Indexes {
		prefixes = append(prefixes, externalPrefix(tagOf(index)))
	}
	if prefixes == nil && q.Endpoint != "" && q.Destination != "" && slices.Equal(q.States, []dedup.State{dedup.Pending}) {
		queue := dedup.Queue{Endpoint: q.Endpoint, Destination: q.Destination}
		return [][]byte{lanePrefix(queue, dedup.LaneFresh), retriedPrefix(queue)}
	}
	return prefixes
}

// pointedTo returns up to most seqs from each prefix.
func (q *search) pointedTo(v view, prefixes [][]byte, from uint64, most int) (seqs []uint64, err error) {
	for _, prefix := range prefixes {
		enough := len(seqs) + most
		err := v.scan(prefix, withSeq(prefix, from), q.NewestFirst, func(key, _ []byte) (bool, error) {
			seqs = append(seqs, seqAtEnd(key))
			return len(seqs) < enough, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return seqs, nil
}

// examineAll examines the first most of seqs, in the search's order. Fewer than that are all there is.
func (q *search) examineAll(v view, seqs []uint64, most int) error {
	complete := len(seqs) < most
	slices.Sort(seqs)
	seqs = slices.Compact(seqs)
	if q.NewestFirst {
		slices.Reverse(seqs)
	}
	for _, seq := range seqs[:min(len(seqs), most)] {
		if q.over() {
			break
		}
		r, err := v.record(seq)
		if r != nil {
			err = q.examine(r)
		}
		if err != nil {
			return err
		}
		q.pass(seq)
	}
	if complete {
		q.After = q.Before
	}
	return nil
}

func (q *search) examine(r *record) error {
	if len(q.Indexes) > 0 { // which are compared with the vault's
		if err := q.store.loadVault(r); err != nil {
			return err
		}
	}
	if !q.Matches(r.Event) {
		return nil
	}
	q.found++
	if q.lists {
		q.matched = append(q.matched, r)
	}
	return nil
}
