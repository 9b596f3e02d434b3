package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// A search rests for a fifth of the time, so that it does not starve intake, and reports after each rest.
const searchSlice, searchRest = 40 * time.Millisecond, 10 * time.Millisecond

var errEnough = errors.New("enough has been found")

// Progress is how far a search of payloads has come.
type Progress struct {
	Searched int `json:"searched"`
	Found    int `json:"found"`
	// Percent is an estimate.
	Percent int `json:"percent"`
}

// bounded returns a selection's query, among the events that are stored by now.
func (o *Operator) bounded(ctx context.Context, s search.Selection) (dedup.Query, error) {
	head, err := o.ledger.Head(ctx)
	query := s.Filter(o.ledger)
	query.Before = min(cmp.Or(s.Before, head.Last+1), head.Last+1)
	return query, err
}

// find returns the query that walks a selection's events, oldest first. A limit
// keeps the newest so many or, with Forward, the oldest.
func (o *Operator) find(ctx context.Context, s search.Selection) (dedup.Query, error) {
	query, err := o.bounded(ctx, s)
	if err != nil {
		return query, err
	}
	query.Limit = s.Limit
	first := query
	first.NewestFirst = !s.Forward
	if s.ByPayload() {
		query.Seqs = []uint64{0} // no event has it, and an empty list would select all
		_, err = o.search(ctx, s, first, 0, func(e *dedup.Event) error {
			query.Seqs = append(query.Seqs, e.Seq)
			return nil
		})
	} else if s.Limit > 0 && first.NewestFirst {
		err = o.ledger.Each(ctx, first, func(e *dedup.Event) error {
			query.After = e.Seq - 1
			return nil
		})
	}
	return query, err
}

// search visits the events of a query whose payloads match, up to its limit. If
// it stops because timeout has passed, it returns the last seq that it read.
func (o *Operator) search(ctx context.Context, s search.Selection, query dedup.Query, timeout time.Duration, visit func(*dedup.Event) error) (stoppedAt uint64, err error) {
	var progress Progress
	limit, start := query.Limit, time.Now()
	rested := start
	query.Limit = 0
	query.Payloads = []dedup.PayloadState{dedup.PayloadHeld}
	err = o.ledger.EachWithPayload(ctx, query, func(e *dedup.Event, sealed []byte) error {
		opened, err := o.ledger.Open(ctx, e, sealed)
		progress.Searched++
		if opened.Message != nil && s.MatchesBody(opened.Message.Body) {
			progress.Found++
			err = visit(opened.Event)
		}
		switch {
		case err != nil:
			return err
		case limit > 0 && progress.Found == limit:
			return errEnough
		case timeout > 0 && time.Since(start) > timeout:
			stoppedAt = e.Seq
			return errEnough
		case time.Since(rested) < searchSlice:
			return nil
		}
		sleep.For(ctx, searchRest)
		rested = time.Now()
		if o.Progress != nil {
			progress.Percent = percentDone(query, e.Seq)
			err = o.Progress(progress)
		}
		return cmp.Or(err, ctx.Err())
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return stoppedAt, err
}

func percentDone(query dedup.Query, seq uint64) int {
	below := int(100 * (seq - query.After) / (query.Before - query.After))
	if query.NewestFirst {
		return 100 - below
	}
	return below
}

// Count counts a selection's events.
func (o *Operator) Count(ctx context.Context, s search.Selection) (int, error) {
	query, err := o.find(ctx, s)
	if err != nil {
		return 0, err
	}
	return o.count(ctx, query)
}

func (o *Operator) count(ctx context.Context, query dedup.Query) (events int, err error) {
	if len(query.Seqs) == 0 {
		return o.ledger.Count(ctx, query)
	}
	err = o.ledger.Each(ctx, query, func(*dedup.Event) error {
		events++
		return nil
	})
	return events, err
}

// List visits a selection's events, oldest first.
func (o *Operator) List(ctx context.Context, s search.Selection, visit func(*export.Summary) error) error {
	query, err := o.find(ctx, s)
	if err != nil {
		return err
	}
	return o.ledger.Each(ctx, query, func(e *dedup.Event) error {
		summary, err := export.Summarize(o.ledger, e)
		if err != nil {
			return err
		}
		return visit(&summary)
	})
}

// Page is some events, newest first.
type Page struct {
	Events []export.Summary
	// Before is the bound that gives this page again, whatever has arrived since.
	Before uint64
	// Older is the bound that gives the next page; zero if there is none.
	Older uint64
	// Unfinished is true if a search ran out of time before it had filled the page.
	Unfinished bool
}

// Page returns up to size events below the selection's Before, and does not use
// its Limit. A search of payloads stops after timeout, unless that is zero.
func (o *Operator) Page(ctx context.Context, s search.Selection, size int, timeout time.Duration) (Page, error) {
	query, err := o.bounded(ctx, s)
	if err != nil {
		return Page{}, err
	}
	page := Page{Before: query.Before}
	query.NewestFirst = true
	query.Limit = size + 1
	add := func(e *dedup.Event) error {
		summary, err := export.Summarize(o.ledger, e)
		page.Events = append(page.Events, summary)
		return err
	}
	if s.ByPayload() {
		page.Older, err = o.search(ctx, s, query, timeout, add)
		page.Unfinished = page.Older != 0
	} else {
		err = o.ledger.Each(ctx, query, add)
	}
	if len(page.Events) > size {
		page.Events = slices.Clip(page.Events[:size])
		page.Older = page.Events[size-1].Seq
	}
	return page, err
}

// Head says how far the events are numbered.
func (o *Operator) Head(ctx context.Context) (dedup.Head, error) { return o.ledger.Head(ctx) }

// Changed returns a channel that the next change closes.
func (o *Operator) Changed() <-chan struct{} { return o.ledger.Changed() }
