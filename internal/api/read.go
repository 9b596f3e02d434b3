package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const (
	linesType = "application/jsonl"
	// heartbeat is the longest that a followed stream is silent.
	heartbeat = 2 * time.Second
	// settleTimeout is longer than a store lets a stalled write live, and shorter than a follower waits.
	settleTimeout = 8 * time.Second
)

// Cursor is a line of a followed stream: all selected events up to it have been sent.
type Cursor struct {
	Cursor uint64 `json:"cursor"`
}

// Count is the reply of count and discard.
type Count struct {
	Events int    `json:"events"`
	Action string `json:"action_id,omitempty"`
}

// Failures is the reply of failures.
type Failures struct {
	Groups []operator.FailureGroup `json:"groups"`
	// Partial is true if the limit may have left some out.
	Partial bool `json:"partial,omitempty"`
}

func (c *call) status() error {
	status := c.Gateway.Status(c.r.Context())
	if name := human.Pasted(c.form.Get("endpoint")); name != "" {
		if err := operator.Narrow(status, name); err != nil {
			return err
		}
	}
	return c.send(status)
}

// sender sends the events of a selection.
type sender func(search.Selection) error

func (c *call) events() error {
	ctx := c.r.Context()
	keep, err := export.ParseKept(c.form["keep"])
	if err != nil {
		return badRequest("%v", err)
	}
	check := c.operator.CheckSelection
	if c.flag("skip_missing") {
		check = c.operator.CheckNames
	}
	if err := check(ctx, c.selection); err != nil {
		return err
	}
	page, err := c.page()
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", linesType)
	stream := func(send sender) error {
		if err := send(page); err != nil || !c.flag("follow") {
			return err
		}
		return c.follow(page.Before-1, send)
	}
	if !c.flag("bodies") {
		return stream(func(s search.Selection) error {
			return c.operator.List(ctx, s, func(summary *export.Summary) error { return c.send(summary) })
		})
	}
	sendRecord := func(record *export.Record) error {
		if c.flag("redact") {
			record.Redact(keep...)
		}
		return c.send(record)
	}
	return c.operator.Export(ctx, c.selection, c.flag("redact"), len(keep), func(export operator.Exporter) error {
		return stream(func(s search.Selection) error { return export(s, sendRecord) })
	})
}

// page returns the selection within the bounds that a cursor needs.
func (c *call) page() (page search.Selection, err error) {
	page = c.selection
	if !c.form.Has("after") && !c.flag("follow") {
		return page, nil
	}
	settled, err := c.settle()
	if err != nil {
		return page, err
	}
	page.Before = min(cmp.Or(page.Before, settled+1), settled+1)
	page.Forward = c.form.Has("after")
	if human.Keyword(c.form.Get("after")) == "now" {
		page.After = page.Before - 1
		return page, nil
	}
	page.After, err = Bound(c.form, "after")
	if page.After > settled && !c.form.Has("before") {
		err = &Error{Status: http.StatusGone, Message: "the cursor is past the newest event, so the store has been replaced; start again"}
	}
	return page, err
}

// settle returns a Seq that a cursor may move to: every event acknowledged by now
// is at or below it, and no more will appear there. It waits for other nodes' commits.
func (c *call) settle() (uint64, error) {
	ctx := c.r.Context()
	head, err := c.operator.Head(ctx)
	last, start := head.Last, time.Now()
	for err == nil && head.Settled < last {
		waited := time.Since(start)
		if waited > settleTimeout || !sleep.For(ctx, time.Millisecond+waited/8) {
			return 0, &Error{Status: http.StatusServiceUnavailable, Message: "a cursor could skip events now, " +
				"since the database is a standby or another node's write is stuck; see caddy bonafide status, and try again"}
		}
		head, err = c.operator.Head(ctx)
	}
	return head.Settled, err
}

// follow streams the events after cursor. It ends with the config that it began
// under, since the server that carries it is then waiting to close.
func (c *call) follow(cursor uint64, send sender) error {
	ctx, config := c.r.Context(), c.Gateway.Config()
	var sent time.Time
	for ctx.Err() == nil && c.Gateway.Config() == config && (c.Stopping == nil || !c.Stopping()) {
		changed := c.operator.Changed()
		bounds, err := c.operator.Head(ctx)
		if err != nil {
			return err
		}
		head := max(cursor, bounds.Settled)
		if head > cursor {
			news := c.selection
			news.After = cursor
			news.Before = head + 1
			news.Limit = 0
			if err := send(news); err != nil {
				return err
			}
		}
		if head > cursor || time.Since(sent) >= heartbeat {
			cursor = head
			sent = time.Now()
			_ = c.send(Cursor{cursor}) // flush reports the error
			if err := c.flush(true); err != nil {
				return err
			}
		}
		time.Sleep(20 * time.Millisecond) // under load, take many commits at once
		select {
		case <-changed:
		case <-ctx.Done():
		case <-time.After(time.Second / 2):
		}
	}
	return nil
}

func (c *call) count() error {
	if err := c.operator.CheckSelection(c.r.Context(), c.selection); err != nil {
		return err
	}
	events, err := c.operator.Count(c.r.Context(), c.selection)
	if err != nil {
		return err
	}
	return c.send(Count{Events: events})
}

func (c *call) failures() error {
	if err := c.operator.CheckNames(c.r.Context(), c.selection); err != nil {
		return err
	}
	groups, partial, err := c.operator.Failures(c.r.Context(), c.selection)
	if err != nil {
		return err
	}
	return c.send(Failures{Groups: append([]operator.FailureGroup{}, groups...), Partial: partial})
}

func (c *call) backup() error {
	c.w.Header().Set("Content-Type", "application/octet-stream")
	// The reply has begun by the time it fails. Without its last frame, the client will refuse it.
	if err := c.operator.Backup(c.r.Context(), c.w); err != nil {
		c.Gateway.Monitor.Log().Error("a backup failed", "error", err.Error())
	}
	return nil
}
