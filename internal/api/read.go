package api

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

const (
	linesType = "application/jsonl"
	// heartbeat is the longest that a followed stream is silent.
	heartbeat = 2 * time.Second
	// settleTimeout is longer than a store lets a stalled write live, and shorter than a follower's patience.
	settleTimeout = 8 * time.Second
)

// Cursor is a line of a followed stream: all selected events up to it have been sent.
type Cursor struct {
	Cursor uint64 `json:"cursor"`
}

// Count is the reply of count and discard.
type Count struct {
	Events int `json:"events"`
}

func (c *call) status() error { return c.send(c.Gateway.Status(c.r.Context())) }

func (c *call) number(name string) (uint64, error) {
	if !c.form.Has(name) {
		return 0, nil
	}
	n, err := strconv.ParseUint(c.form.Get(name), 10, 62)
	if err != nil {
		return 0, badRequest("%s must be the seq of an event", name)
	}
	return n, nil
}

func (c *call) events() error {
	before, err := c.number("before")
	if err != nil {
		return err
	}
	bound := before
	if c.form.Has("after") || c.flag("follow") {
		settled, err := c.settle()
		if err != nil {
			return err
		}
		bound = min(cmp.Or(before, settled+1), settled+1)
	}
	query, err := c.query(bound)
	if err != nil {
		return err
	}
	head := query.Before - 1
	if c.form.Get("after") == "now" {
		query.After = head
	} else if c.form.Has("after") {
		// Paging forward, a limit means the next so many and not the newest.
		if query.After, err = c.number("after"); err != nil {
			return err
		}
		if query.After > head && before == 0 {
			return &Error{Status: http.StatusGone, Message: "the cursor is past the newest event, so the store has been replaced; start again"}
		}
	}
	if c.flag("bodies") {
		c.LogAction("export", c.form)
	}
	c.w.Header().Set("Content-Type", linesType)
	if err := c.sendEvents(query); err != nil || !c.flag("follow") {
		return err
	}
	return c.follow(head)
}

// settle returns a Seq that a cursor may move to: every event acknowledged by now
// is at or below it, and no more will appear there. It waits for other nodes' commits.
func (c *call) settle() (uint64, error) {
	ctx := c.r.Context()
	head, err := c.ledger.Head(ctx)
	last, start := head.Last, time.Now()
	for err == nil && head.Settled < last {
		waited := time.Since(start)
		if waited > settleTimeout || !sleep.For(ctx, time.Millisecond+waited/8) {
			return 0, &Error{Status: http.StatusServiceUnavailable, Message: "a cursor could skip events now, " +
				"since the database is a standby or another node's write is stuck; see caddy bonafide status, and try again"}
		}
		head, err = c.ledger.Head(ctx)
	}
	return head.Settled, err
}

func (c *call) sendEvents(query dedup.Query) error {
	ctx := c.r.Context()
	if !c.flag("bodies") {
		return c.ledger.Each(ctx, query, func(e *dedup.Event) error {
			summary, err := replay.Summarize(c.ledger, e)
			if err != nil {
				return err
			}
			return c.send(&summary)
		})
	}
	redact := c.flag("redact")
	return c.ledger.EachWithPayload(ctx, query, func(e *dedup.Event, sealed []byte) error {
		record, err := replay.Export(ctx, c.ledger, e, sealed)
		if err != nil {
			return err
		}
		if redact {
			record.Redact()
		}
		return c.send(record)
	})
}

// follow streams the events after cursor. It ends with the config that it began
// under, since the server that carries it is then waiting to close.
func (c *call) follow(cursor uint64) error {
	ctx, config := c.r.Context(), c.Gateway.Config()
	var sent time.Time
	for ctx.Err() == nil && c.Gateway.Config() == config && (c.Stopping == nil || !c.Stopping()) {
		changed := c.ledger.Changed()
		bounds, err := c.ledger.Head(ctx)
		if err != nil {
			return err
		}
		head := max(cursor, bounds.Settled)
		if head > cursor {
			query := c.selection.Filter(c.ledger)
			query.After, query.Before = cursor, head+1
			if err := c.sendEvents(query); err != nil {
				return err
			}
		}
		if head > cursor || time.Since(sent) >= heartbeat {
			cursor, sent = head, time.Now()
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
	query, err := c.query(0)
	if err != nil {
		return err
	}
	events, err := c.ledger.Count(c.r.Context(), query)
	if err != nil {
		return err
	}
	return c.send(Count{events})
}

func (c *call) backup() error {
	c.LogAction("backup", nil)
	c.w.Header().Set("Content-Type", "application/octet-stream")
	if err := c.ledger.Backup(c.r.Context(), c.w); err != nil {
		// The reply has begun. Without its last frame, the client will refuse it.
		c.Gateway.Monitor.Log().Error("a backup failed", "error", err.Error())
	}
	return nil
}
