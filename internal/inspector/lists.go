package inspector

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

const pageEvents = 50

// listing is one page of events, newest first.
type listing struct {
	Events []replay.Summary
	Form   url.Values
	// Older and Newest are links, or empty.
	Older, Newest string
	Filtered      bool
	Endpoints     []string
	Types         []string
	Total         int
}

func (v *visit) selection() (replay.Selection, error) {
	selection, err := replay.ParseSelection(v.r.Form, time.Now().UTC())
	if err != nil {
		return selection, badInput(err)
	}
	return selection, nil
}

func (v *visit) summaries(query dedup.Query) (summaries []replay.Summary, err error) {
	err = v.ledger.Each(v.r.Context(), query, func(e *dedup.Event) error {
		summary, err := replay.Summarize(v.ledger, e)
		summaries = append(summaries, summary)
		return err
	})
	return summaries, err
}

// before reads the bound on seq that paging and previews pass along; zero for none.
func (v *visit) before() uint64 {
	before, _ := strconv.ParseUint(v.r.Form.Get("before"), 10, 62)
	return before
}

func (v *visit) list(selection replay.Selection) (l listing, err error) {
	l = listing{Form: v.r.Form, Filtered: !selection.Everything(), Types: event.Types}
	for _, endpoint := range v.Gateway.Config().Endpoints {
		l.Endpoints = append(l.Endpoints, endpoint.Name)
	}
	query := selection.Filter(v.ledger)
	query.Before, query.NewestFirst, query.Limit = v.before(), true, pageEvents+1
	if l.Events, err = v.summaries(query); err != nil {
		return l, err
	}
	paging := maps.Clone(v.r.Form)
	if paging.Del("before"); query.Before != 0 {
		l.Newest = v.page + "?" + paging.Encode()
	}
	if len(l.Events) > pageEvents {
		l.Events = l.Events[:pageEvents]
		paging.Set("before", strconv.FormatUint(l.Events[pageEvents-1].Seq, 10))
		l.Older = v.page + "?" + paging.Encode()
	}
	return l, nil
}

// events takes a search for an event's id, else an envelope's, else an external id.
func (v *visit) events() error {
	selection, err := v.selection()
	if err != nil {
		return err
	}
	readings := []replay.Selection{selection}
	if q := strings.TrimSpace(v.r.Form.Get("q")); q != "" {
		readings = slices.Repeat(readings, 3)
		readings[0].IDs, readings[1].Envelope, readings[2].ExternalID = []string{q}, q, q
	}
	var l listing
	for _, reading := range readings {
		if l, err = v.list(reading); err != nil {
			return err
		} else if len(l.Events) > 0 {
			break
		}
	}
	return show(v, "Events", l)
}

func (v *visit) failed() error {
	selection := replay.Selection{States: []dedup.State{dedup.Failed}}
	l, err := v.list(selection)
	if err != nil {
		return err
	}
	if l.Total, err = v.ledger.Count(v.r.Context(), selection.Filter(v.ledger)); err != nil {
		return err
	}
	return show(v, "Failed deliveries", l)
}
