package api

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup/backup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// Paused is the reply of pause and resume.
type Paused struct {
	Endpoint    string `json:"endpoint"`
	Destination string `json:"destination"`
	Paused      bool   `json:"paused"`
}

// AllPaused is their reply with all.
type AllPaused struct {
	Destinations []Paused `json:"destinations"`
}

func (c *call) replay() error {
	wait, err := human.ParseDuration(cmp.Or(c.form.Get("wait"), "35s"))
	if err != nil {
		return badRequest("wait %v", err)
	}
	c.w.Header().Set("Content-Type", linesType)
	var flushed time.Time
	report := func(result replay.Result) error {
		if err := c.send(result); err != nil || time.Since(flushed) < 20*time.Millisecond {
			return err
		}
		flushed = time.Now()
		return c.flush(true)
	}
	request := operator.Replay{Selection: c.selection, Wait: wait}
	if c.flag("dry_run") {
		_, err = c.operator.PreviewReplay(c.r.Context(), request, 0, report)
	} else {
		_, err = c.operator.Replay(c.r.Context(), request, report)
	}
	return err
}

func (c *call) discard() error {
	action, err := c.operator.Discard(c.r.Context(), c.selection)
	if err != nil {
		return err
	}
	return c.send(Count{Events: action.Events, Action: action.ID})
}

func (c *call) pause() error  { return c.setPaused(true) }
func (c *call) resume() error { return c.setPaused(false) }

func (c *call) setPaused(paused bool) error {
	if c.form.Has("name") == c.flag("all") || (c.form.Has("endpoint") && !c.flag("all")) {
		return badRequest("give either name, or all=true with or without endpoint")
	}
	if !c.flag("all") {
		queue, err := c.operator.SetPaused(c.r.Context(), human.Pasted(c.form.Get("name")), paused)
		if err != nil {
			return err
		}
		return c.send(Paused{Endpoint: queue.Endpoint, Destination: queue.Destination, Paused: paused})
	}
	queues, err := c.operator.SetAllPaused(c.r.Context(), human.Pasted(c.form.Get("endpoint")), paused)
	if err != nil {
		return err
	}
	reply := AllPaused{Destinations: []Paused{}}
	for _, queue := range queues {
		reply.Destinations = append(reply.Destinations, Paused{Endpoint: queue.Endpoint, Destination: queue.Destination, Paused: paused})
	}
	return c.send(reply)
}

func (c *call) erase() error {
	subjects, err := c.subjects()
	if err != nil {
		return err
	}
	var receipt *operator.Receipt
	if c.flag("dry_run") {
		receipt, err = c.operator.PreviewErase(c.r.Context(), subjects)
	} else {
		receipt, err = c.operator.EraseAsPreviewed(c.r.Context(), subjects, c.form.Get("digest"))
	}
	if err != nil {
		return err
	}
	return c.send(receipt)
}

// subjects returns the selection once for each envelope or external id that is given.
func (c *call) subjects() (subjects []search.Selection, err error) {
	subject := c.selection
	for _, envelope := range c.form["envelope"] {
		subject.Envelope = human.Pasted(envelope)
		subjects = append(subjects, subject)
	}
	for _, externalID := range c.form["external_id"] {
		subject.ExternalID = externalID
		subjects = append(subjects, subject)
	}
	if len(subjects) == 0 {
		subjects = append(subjects, subject)
	}
	if c.form.Has("envelope") && c.form.Has("external_id") {
		return nil, badRequest("name either envelopes or external ids")
	}
	return subjects, nil
}

// restore keeps the upload in a file, since none of it may be loaded before all of it is checked.
func (c *call) restore() error {
	dir := ""
	if location := c.Gateway.Location; location.Kind == "badger" {
		dir = location.Name // which has room for its contents, where /tmp may not
	}
	spool, err := os.CreateTemp(dir, "restore-*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	_ = os.Remove(spool.Name()) // where an open file can go, not even a crash leaves it behind

	_ = http.NewResponseController(c.w).SetReadDeadline(time.Time{}) // the admin endpoint allows 10 s
	if _, err := io.Copy(spool, c.r.Body); err != nil {
		return err
	}
	info, err := c.operator.Restore(c.r.Context(), spool, c.flag("merge"))
	if errors.Is(err, backup.ErrNotEmpty) {
		return &Error{Status: http.StatusConflict, Message: err.Error()}
	} else if err != nil {
		return err
	}
	return c.send(info)
}
