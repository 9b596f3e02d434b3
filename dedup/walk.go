package dedup

import (
	"cmp"
	"context"
	"iter"
	"slices"
)

const (
	pageEvents = 256
	pageBytes  = 4 << 20
)

// Pages walks the events of a query a page at a time, holding nothing open in
// between. Here a Limit of zero means all. An error ends the walk.
func (l *Ledger) Pages(ctx context.Context, query Query) iter.Seq2[[]*Event, error] {
	if len(query.Seqs) > pageEvents {
		return l.pagesOfSeqs(ctx, query)
	}
	return func(yield func([]*Event, error) bool) {
		for left := query.Limit; ; {
			if query.Limit = pageEvents; left > 0 {
				query.Limit = min(left, pageEvents)
			}
			page, err := l.store.List(ctx, query)
			if err == nil {
				err = ctx.Err()
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if len(page) == 0 || !yield(page, nil) || len(page) < query.Limit || left == len(page) {
				return
			}
			if left > 0 {
				left -= len(page)
			}
			if last := page[len(page)-1].Seq; query.NewestFirst {
				query.Before = last
			} else {
				query.After = last
			}
		}
	}
}

// pagesOfSeqs gives the store a long list of seqs a part at a time.
func (l *Ledger) pagesOfSeqs(ctx context.Context, query Query) iter.Seq2[[]*Event, error] {
	return func(yield func([]*Event, error) bool) {
		seqs := slices.Compact(slices.Sorted(slices.Values(query.Seqs)))
		if query.NewestFirst {
			slices.Reverse(seqs)
		}
		left := cmp.Or(query.Limit, len(seqs))
		for some := range slices.Chunk(seqs, pageEvents) {
			query.Seqs, query.Limit = some, min(left, pageEvents)
			page, err := l.store.List(ctx, query)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				yield(nil, err)
				return
			}
			left -= len(page)
			if (len(page) > 0 && !yield(page, nil)) || left == 0 {
				return
			}
		}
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
// holds only a few megabytes of them at a time.
func (l *Ledger) EachWithPayload(ctx context.Context, query Query, visit func(e *Event, sealed []byte) error) error {
	for page, err := range l.Pages(ctx, query) {
		if err != nil {
			return err
		}
		for len(page) > 0 {
			var seqs []uint64
			for size := 0; len(seqs) < len(page) && size < pageBytes; {
				e := page[len(seqs)]
				seqs, size = append(seqs, e.Seq), size+e.Size
			}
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
