package dedup

import "context"

// List is [Store.List].
func (l *Ledger) List(ctx context.Context, query Query) ([]*Event, error) {
	return l.store.List(ctx, query)
}

// Count counts the events of a query, up to its limit if it has one.
func (l *Ledger) Count(ctx context.Context, query Query) (int, error) {
	events, err := l.store.Count(ctx, query)
	if query.Limit > 0 {
		events = min(events, query.Limit)
	}
	return events, err
}

// Totals is [Store.Totals].
func (l *Ledger) Totals(ctx context.Context) (Totals, error) { return l.store.Totals(ctx) }

// Head is [Store.Head].
func (l *Ledger) Head(ctx context.Context) (Head, error) { return l.store.Head(ctx) }

// Changed is [Store.Changed].
func (l *Ledger) Changed() <-chan struct{} { return l.store.Changed() }

// QueueChanged is [Store.QueueChanged].
func (l *Ledger) QueueChanged(queue Queue) <-chan struct{} { return l.store.QueueChanged(queue) }

// Health is [Store.Health].
func (l *Ledger) Health(ctx context.Context) Health { return l.store.Health(ctx) }
