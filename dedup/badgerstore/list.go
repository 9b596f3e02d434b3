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
	// vaults is true if the events need them.
	vaults bool
	// digestsSuffice is true for a count that need decode no record.
	digestsSuffice bool
	visit          func(*dedup.Event)
	found          int
}

// List implements [dedup.Store].
func (s *Store) List(ctx context.Context, query dedup.Query) (events []*dedup.Event, err error) {
	h := s.newSearch(query)
	h.vaults = true
	h.visit = func(e *dedup.Event) { events = append(events, e) }
	err = h.run(ctx)
	return events, err
}

// Count implements [dedup.Store].
func (s *Store) Count(ctx context.Context, query dedup.Query) (int, error) {
	h := s.newSearch(query)
	h.digestsSuffice = h.countsAlone()
	err := h.run(ctx)
	return h.found, err
}

func (s *Store) newSearch(query dedup.Query) *search {
	states := statesWhere(func(state dedup.State) bool {
		return len(query.States) == 0 || slices.Contains(query.States, state)
	})
	if query.Unfinished && len(query.States) == 0 {
		states = statesWhere(func(state dedup.State) bool { return !state.Finished() })
	}
	return &search{Query: query, store: s, states: states, vaults: len(query.Indexes) > 0, visit: func(*dedup.Event) {}}
}

// countsAlone reports whether the query is so plain that a span wholly within its bounds need not be read to count it.
func (h *search) countsAlone() bool {
	rest := h.Query
	rest.States, rest.Since, rest.Until, rest.After, rest.Before, rest.Limit = nil, 0, 0, 0, 0, 0
	return len(h.States) <= 1 && reflect.ValueOf(rest).IsZero()
}

// countWhole counts a span without reading it, if it may.
func (h *search) countWhole(sp *span, next, end uint64) (counted bool) {
	if !h.digestsSuffice || end-next != spanSeqs-1 || !h.InRange(next, sp.earliest) || !h.InRange(end, sp.latest) {
		return false
	}
	if len(h.States) == 0 {
		h.found += int(sp.events)
	} else {
		h.found += sp.inStates(h.states)
	}
	return true
}

func (h *search) over() bool { return h.After+1 >= h.Before || (h.Limit > 0 && h.found >= h.Limit) }

func (h *search) run(ctx context.Context) error {
	head, err := h.store.Head(ctx)
	h.Before = min(cmp.Or(h.Before, head.Last+1), head.Last+1)
	for err == nil && !h.over() {
		err = h.store.withReader(func(x *index) error {
			return x.view(func(v view) error { return h.advance(x, v) })
		})
		err = cmp.Or(err, ctx.Err())
	}
	return err
}

// advance searches one stretch.
func (h *search) advance(x *index, v view) error {
	if len(h.Seqs)+len(h.IDs) > 0 {
		seqs, err := h.named(v)
		return cmp.Or(err, h.examineAll(v, seqs, len(seqs)+1))
	}
	from, to := h.nextStretch(x)
	if h.over() {
		return nil
	}
	if prefixes := h.prefixes(); prefixes != nil {
		most := min(cmp.Or(4*h.Limit, stretchSeqs), stretchSeqs)
		seqs, err := h.pointedTo(v, prefixes, from, most)
		return cmp.Or(err, h.examineAll(v, seqs, most))
	}
	err := v.scan([]byte{tableEvent}, eventKey(from), h.NewestFirst, func(key, value []byte) (bool, error) {
		seq, d := seqAtEnd(key), decodeDigest(value)
		if seq < min(from, to) || seq > max(from, to) {
			return false, nil
		}
		if d.states&h.states == 0 || !h.InRange(seq, d.received) {
			return true, nil
		}
		if h.digestsSuffice {
			h.found++
			return true, nil
		}
		r, err := decodeRecord(key, value)
		if err == nil {
			err = h.examine(r)
		}
		return !h.over(), err
	})
	h.pass(to)
	return err
}

// pass moves the search beyond a seq.
func (h *search) pass(seq uint64) {
	if h.NewestFirst {
		h.Before = min(h.Before, seq)
	} else {
		h.After = max(h.After, seq)
	}
}

// ahead returns the next seq of the search, and the last one of its span.
func (h *search) ahead() (next, endOfSpan uint64) {
	if h.NewestFirst {
		return h.Before - 1, max(h.After+1, (h.Before-1)&^(spanSeqs-1))
	}
	return h.After + 1, min(h.Before-1, (h.After+1)|(spanSeqs-1))
}

// nextStretch passes the spans that cannot match, and returns the run of those after them that can.
func (h *search) nextStretch(x *index) (from, to uint64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for !h.over() {
		next, end := h.ahead()
		sp := x.spans[next/spanSeqs]
		if sp.mayMatch(&h.Query, h.states) && !h.countWhole(sp, next, end) {
			break
		}
		h.pass(end)
	}
	from, to = h.ahead()
	beyond := *h
	for range stretchSeqs / spanSeqs {
		next, end := beyond.ahead()
		if beyond.over() || h.digestsSuffice || !x.spans[next/spanSeqs].mayMatch(&h.Query, h.states) {
			break
		}
		to = end
		beyond.pass(end)
	}
	return from, to
}

// named returns the seqs that the query gives, or those of its ids.
func (h *search) named(v view) (seqs []uint64, err error) {
	if len(h.Seqs) > 0 {
		return slices.Clone(h.Seqs), nil
	}
	for _, id := range h.IDs {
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
func (h *search) prefixes() (prefixes [][]byte) {
	if h.Envelope != "" {
		return [][]byte{envelopePrefix(h.Envelope)}
	}
	for _, index := range h.Indexes {
		prefixes = append(prefixes, externalPrefix(tagOf(index)))
	}
	if prefixes == nil && h.Endpoint != "" && h.Destination != "" && slices.Equal(h.States, []dedup.State{dedup.Pending}) {
		queue := dedup.Queue{Endpoint: h.Endpoint, Destination: h.Destination}
		return [][]byte{lanePrefix(queue, dedup.LaneFresh), retriedPrefix(queue)}
	}
	return prefixes
}

// pointedTo returns up to most seqs from each prefix.
func (h *search) pointedTo(v view, prefixes [][]byte, from uint64, most int) (seqs []uint64, err error) {
	for _, prefix := range prefixes {
		enough := len(seqs) + most
		err := v.scan(prefix, withSeq(prefix, from), h.NewestFirst, func(key, _ []byte) (bool, error) {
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
func (h *search) examineAll(v view, seqs []uint64, most int) error {
	complete := len(seqs) < most
	slices.Sort(seqs)
	seqs = slices.Compact(seqs)
	if h.NewestFirst {
		slices.Reverse(seqs)
	}
	for _, seq := range seqs[:min(len(seqs), most)] {
		if h.over() {
			break
		}
		r, err := v.record(seq)
		if r != nil {
			err = h.examine(r)
		}
		if err != nil {
			return err
		}
		h.pass(seq)
	}
	if complete {
		h.After = h.Before
	}
	return nil
}

func (h *search) examine(r *record) error {
	if len(h.Indexes) == 0 && !h.Matches(r.Event) {
		return nil
	}
	if h.vaults {
		if err := h.store.loadVault(r); err != nil {
			return err
		}
	}
	if len(h.Indexes) == 0 || h.Matches(r.Event) {
		h.visit(r.Event)
		h.found++
	}
	return nil
}
