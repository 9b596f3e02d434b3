package inspector

import (
	"cmp"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

const timelineEvents = 500

// otherTypes stands in [lifeCycle] for the types that it does not name.
const otherTypes = "*"

// lifeCycle orders the events of an envelope that were created at one instant.
var lifeCycle = []string{
	"signing_link.used", "envelope.created", "envelope.ready",
	"recipient.sent", "recipient.viewed", "recipient.signed", "recipient.declined", otherTypes,
	"envelope.completed", "envelope.sealed", "envelope.declined", "envelope.voided", "envelope.expired",
}

func stage(eventType string) int {
	if !slices.Contains(lifeCycle, eventType) {
		eventType = otherTypes
	}
	return slices.Index(lifeCycle, eventType)
}

// timeline is the story of an envelope.
type timeline struct {
	ID, ExternalID, Status string
	Moments                []*moment
	// Labelled is true if it came to more than one endpoint.
	Labelled bool
	// Shown is how many events there is room for, if there are more; else zero.
	Shown int
}

// moment is one event, however many endpoints got it. Its summary is of the first to arrive.
type moment struct {
	export.Summary
	Arrivals []arrival
}

// arrival is an event at one endpoint.
type arrival struct {
	export.Summary
	// Late is true if an event created after this one had already arrived there.
	Late bool
}

// newTimeline takes events newest first.
func newTimeline(events []export.Summary) timeline {
	var t timeline
	byName, latest := map[[2]string]*moment{}, map[string]time.Time{}
	for _, e := range slices.Backward(events) {
		name := [2]string{e.ID, e.Type}
		if byName[name] == nil {
			byName[name] = &moment{Summary: e}
			t.Moments = append(t.Moments, byName[name])
		}
		late := e.CreatedAt.Before(latest[e.Endpoint])
		byName[name].Arrivals = append(byName[name].Arrivals, arrival{e, late})
		if !late {
			latest[e.Endpoint] = e.CreatedAt
		}
	}
	slices.SortStableFunc(t.Moments, func(a, b *moment) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(stage(a.Type), stage(b.Type)))
	})
	for _, m := range t.Moments {
		slices.SortFunc(m.Arrivals, func(a, b arrival) int { return cmp.Compare(a.Endpoint, b.Endpoint) })
		t.ID = m.EnvelopeID
		t.ExternalID = cmp.Or(m.ExternalID, t.ExternalID)
		t.Status = cmp.Or(m.EnvelopeStatus, t.Status)
	}
	t.Labelled = len(latest) > 1
	return t
}

func (v *visit) envelope() error {
	given := v.r.Form.Get("id")
	// A sender's own id may have the characters that a pasted one must lose.
	for _, id := range slices.Compact([]string{given, human.Pasted(given)}) {
		if id == "" {
			break
		}
		page, err := v.operator.Page(v.r.Context(), search.Selection{Envelope: id}, timelineEvents, 0)
		if err != nil {
			return err
		}
		if len(page.Events) == 0 {
			continue
		}
		t := newTimeline(page.Events)
		if page.Older != 0 {
			t.Shown = timelineEvents
		}
		return show(v, "Envelope", t)
	}
	return &gateway.NotFoundError{Message: "No stored event belongs to this envelope."}
}
