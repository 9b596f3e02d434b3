package operator

import (
	"cmp"
	"context"
	"io"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/backup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// Exporter visits a selection's events with their payloads, oldest first.
type Exporter func(s search.Selection, visit func(*export.Record) error) error

// Export records one action, however often run calls the exporter, as it does when it follows new events.
func (o *Operator) Export(ctx context.Context, s search.Selection, redacted bool, keptPaths int, run func(Exporter) error) error {
	action := o.newAction(Exported, s)
	action.Redacted = redacted
	action.KeptPaths = keptPaths
	return o.perform(ctx, action, func() error {
		return run(func(s search.Selection, visit func(*export.Record) error) error {
			query, err := o.find(ctx, s)
			if err != nil {
				return err
			}
			return o.ledger.EachWithPayload(ctx, query, func(e *dedup.Event, sealed []byte) error {
				record, err := export.NewRecord(ctx, o.ledger, e, sealed)
				if err != nil {
					return err
				}
				action.add(e.ID)
				return visit(record)
			})
		})
	})
}

// Peek returns the newest event of a selection, with its payload, and records
// nothing. It is for a page that keeps personal data hidden.
func (o *Operator) Peek(ctx context.Context, s search.Selection) (*export.Record, error) {
	query := s.Filter(o.ledger)
	query.NewestFirst = true
	query.Limit = 1
	events, err := o.ledger.List(ctx, query)
	if err != nil {
		return nil, err
	}
	if len(events) == 0 {
		return nil, cmp.Or(o.CheckNames(ctx, s), notFound("No stored event has this id."))
	}
	return export.NewRecord(ctx, o.ledger, events[0], nil)
}

// Reveal is Peek for a page or a download that shows all of the event.
func (o *Operator) Reveal(ctx context.Context, s search.Selection) (*export.Record, error) {
	action := o.newAction(Revealed, s)
	record, err := o.Peek(ctx, s)
	if err == nil {
		action.add(record.ID)
	}
	o.finish(ctx, action, err)
	return record, err
}

// Backup writes a backup, which has its own action as unfinished.
func (o *Operator) Backup(ctx context.Context, to io.Writer) error {
	action := o.newAction(BackedUp, search.Selection{})
	return o.perform(ctx, action, func() (err error) {
		action.Events, err = o.ledger.Count(ctx, dedup.Query{})
		if err != nil {
			return err
		}
		return backup.Write(ctx, o.ledger, to)
	})
}

// Restore loads a backup.
func (o *Operator) Restore(ctx context.Context, file io.ReaderAt, merge bool) (info backup.Info, err error) {
	action := o.newAction(Restored, search.Selection{})
	err = o.perform(ctx, action, func() error {
		info, err = o.gateway.Restore(ctx, o.ledger, file, merge)
		if err == nil {
			action.Events = info.Events - info.Present
		}
		return err
	})
	return info, err
}
