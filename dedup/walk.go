package dedup

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
)

const (
	pageEvents = 256
	pageBytes  = 4 << 20
)

// Pages walks the events of a query a page at a time, keeping nothing open in
// between. Here a Limit of zero means all. An error ends the walk.
func (l *Ledger) Pages(ctx context.Context, query Query) iter.Seq2[[]*Event, error] {
	return func(yield func([]*Event, error) bool) {
		p := newPager(query)
		for !p.done {
			page, err := l.store.List(ctx, p.next())
			if err := cmp.Or(err, ctx.Err()); err != nil {
				yield(nil, err)
				return
			}
			p.advance(page)
			if len(page) > 0 && !yield(page, nil) {
				return
			}
		}
	}
}

// pager cuts a query into one for each page.
type pager struct {
	// rest selects the events that are still to come. Its Seqs are in the order of the walk.
	rest Query
	done bool
}

func newPager(query Query) *pager {
	if query.Limit <= 0 {
		query.Limit = math.MaxInt
	}
	query.Seqs = slices.Compact(slices.Sorted(slices.Values(query.Seqs)))
	if query.NewestFirst {
		slices.Reverse(query.Seqs)
	}
	return &pager{rest: query}
}

func (p *pager) next() Query {
	query := p.rest
	query.Limit = min(query.Limit, pageEvents)
	query.Seqs = query.Seqs[:min(len(query.Seqs), pageEvents)]
	return query
}

// advance moves past the page that the next query gave.
func (p *pager) advance(page []*Event) {
	asked := p.next()
	p.rest.Limit -= len(page)
	switch {
	case p.rest.Limit == 0:
		p.done = true
	case len(asked.Seqs) > 0:
		p.rest.Seqs = p.rest.Seqs[len(asked.Seqs):]
		p.done = len(p.rest.Seqs) == 0
	case len(page) < asked.Limit:
		p.done = true
	case p.rest.NewestFirst:
		p.rest.Before = page[len(page)-1].Seq
	default:
		p.rest.After = page[len(page)-1].Seq
	}
}

// Each calls visit for each event of a query, until either fails.
func (l *Ledger) Each(ctx context.Context, query Query, visit func(*Event) error) error {
	for page, err := range l.Pages(ctx, query) {
		if err != nil {
			return err
		}
		for _, e := range page {
			if err := visit(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// EachWithPayload is [Ledger.Each] with each event's sealed payload, or nil. It
// reads only a few megabytes of them at a time.
func (l *Ledger) EachWithPayload(ctx context.Context, query Query, visit func(e *Event, sealed []byte) error) error {
	for page, err := range l.Pages(ctx, query) {
		if err != nil {
			return err
		}
		for len(page) > 0 {
			seqs := firstToRead(page)
			payloads, err := l.store.Payloads(ctx, seqs...)
			if err != nil {
				return err
			}
			for i, sealed := range payloads {
				if err := visit(page[i], sealed); err != nil {
					return err
				}
			}
			page = page[len(seqs):]
		}
	}
	return nil
}

// firstToRead returns the seqs of the first events, as many as have pageBytes of payloads.
func firstToRead(events []*Event) (seqs []uint64) {
	size := 0
	for _, e := range events {
		if size >= pageBytes {
			break
		}
		seqs = append(seqs, e.Seq)
		size += e.Size
	}
	return seqs
}

// editPages applies edit to the events of a query, a page at a time, and calls edited with those of each page that it changed.
func (l *Ledger) editPages(ctx context.Context, query Query, edit func(*Event) bool, edited func([]*Event) error) error {
	for page, err := range l.Pages(ctx, query) {
		if err != nil {
			return err
		}
		changed, err := l.editAll(ctx, page, edit)
		if err != nil {
			return err
		}
		if err := edited(changed); err != nil {
			return err
		}
	}
	return nil
}

// editAll applies edit to the current record of each event, and returns those that it changed.
func (l *Ledger) editAll(ctx context.Context, events []*Event, edit func(*Event) bool) ([]*Event, error) {
	edited := make([]*Event, len(events))
	changes := make([]*Change, len(events))
	for i, e := range events {
		changes[i] = &Change{Key: e.Key(), Seq: e.Seq, Edit: func(e *Event) *Event {
			edited[i] = nil
			if edit(e) {
				edited[i] = e
			}
			return edited[i]
		}}
	}
	if err := l.store.Apply(ctx, changes...); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(edited, func(e *Event) bool { return e == nil }), nil
}
