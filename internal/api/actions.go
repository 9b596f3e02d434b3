package api

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// Paused is the reply of pause and resume.
type Paused struct {
	Endpoint    string `json:"endpoint"`
	Destination string `json:"destination"`
	Paused      bool   `json:"paused"`
}

// targets returns the events that an action applies to.
func (c *call) targets() (dedup.Query, error) {
	if c.selection.Everything() && !c.flag("all") {
		return dedup.Query{}, badRequest("select some events, or set all=true")
	}
	if err := c.Gateway.CheckNames(c.r.Context(), c.ledger, c.selection.Endpoint, c.form.Get("destination")); err != nil {
		return dedup.Query{}, err
	}
	return c.query(0)
}

func (c *call) replay() error {
	patience, err := human.ParseDuration(cmp.Or(c.form.Get("wait"), "35s"))
	if err != nil {
		return badRequest("wait: %v", err)
	}
	query, err := c.targets()
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", linesType)
	request := gateway.Replay{
		Query: query, States: c.selection.States, Destination: c.form.Get("destination"), DryRun: c.flag("dry_run"), Patience: patience,
	}
	var flushed time.Time
	return c.Gateway.Replay(c.r.Context(), c.ledger, request, func(result replay.Result) error {
		if err := c.send(result); err != nil || time.Since(flushed) < 20*time.Millisecond {
			return err
		}
		flushed = time.Now()
		return c.flush(true)
	})
}

func (c *call) discard() error {
	destination := c.form.Get("destination")
	if destination != "" {
		c.form.Set("all", "true") // a destination is a selection of its own
	}
	query, err := c.targets()
	if err != nil {
		return err
	}
	events, err := c.ledger.Discard(c.r.Context(), query, destination, time.Now(), c.selection.States...)
	if err != nil {
		return err
	}
	return c.send(Count{events})
}

func (c *call) pause(paused bool) error {
	queue, err := c.Gateway.SetPaused(c.r.Context(), c.ledger, c.form.Get("name"), paused)
	if err != nil {
		return err
	}
	return c.send(Paused{Endpoint: queue.Endpoint, Destination: queue.Destination, Paused: paused})
}

func (c *call) erase() error {
	if c.form.Has("envelope") == c.form.Has("external_id") {
		return badRequest("name either envelopes or external ids")
	}
	endpoint := strings.TrimSpace(c.form.Get("endpoint"))
	if err := c.Gateway.CheckNames(c.r.Context(), c.ledger, endpoint, ""); err != nil {
		return err
	}
	var subjects []replay.Selection
	for _, envelope := range c.form["envelope"] {
		subjects = append(subjects, replay.Selection{Endpoint: endpoint, Envelope: strings.TrimSpace(envelope)})
	}
	for _, externalID := range c.form["external_id"] {
		subjects = append(subjects, replay.Selection{Endpoint: endpoint, ExternalID: externalID})
	}
	receipt, err := c.Gateway.Erase(c.r.Context(), c.ledger, subjects, c.flag("dry_run"))
	if err != nil {
		return err
	}
	return c.send(receipt)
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
	info, err := c.Gateway.Restore(c.r.Context(), c.ledger, spool, c.flag("merge"))
	if errors.Is(err, dedup.ErrNotEmpty) {
		return &Error{Status: http.StatusConflict, Message: err.Error()}
	} else if err != nil {
		return err
	}
	return c.send(info)
}
