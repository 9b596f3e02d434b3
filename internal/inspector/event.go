package inspector

import (
	"mime"
	"net/http"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

type eventPage struct {
	*export.Record
	// Revealed pages are not live, since each reading of one is recorded.
	Revealed bool
	// Withheld is true if revealing would show more.
	Withheld bool
	Headers  []dedup.Header
	Body     payload
	Routes   []eventRoute
	// Lacking are the destinations that a replay would go to.
	Lacking []string
}

// eventRoute is a destination that has a delivery of the event, or could have.
type eventRoute struct {
	export.Delivery
	// Open is true if the event can be sent there.
	Open bool
}

// Untried says why there is no attempt.
func (r eventRoute) Untried() string {
	switch r.State {
	case dedup.Pending:
		return "Not tried yet."
	case dedup.Failed: // earlier builds stored no attempt for this
		return "Failed: " + dedup.ExpiredUntried + "."
	case "":
		return "Never sent here: a filter or the mode left it out, or the destination is newer."
	default:
		return "Never sent."
	}
}

func (v *visit) namedEvent() search.Selection {
	form := v.r.Form
	return search.Selection{IDs: []string{human.Pasted(form.Get("id"))}, Endpoint: human.Pasted(form.Get("endpoint"))}
}

func (v *visit) event() error {
	page := eventPage{Revealed: v.r.Form.Get("values") == "1"}
	read := v.operator.Peek
	if page.Revealed {
		read = v.operator.Reveal
	}
	record, err := read(v.r.Context(), v.namedEvent())
	if err != nil {
		return err
	}
	page.Record = record
	page.Routes = v.routesOf(record)
	if record.Request == nil {
		return show(v, "Event", page)
	}
	message := record.Request.Message()
	stored := len(message.Headers)
	if !page.Revealed {
		message.Headers = slices.DeleteFunc(message.Headers, func(h dedup.Header) bool { return !sender.KeptByDefault(h.Name) })
	}
	page.Headers = message.Shown(record.ID)
	page.Body = newPayload(message.Body, page.Revealed)
	page.Withheld = !page.Revealed && (page.Body.Hidden || page.Body.Shortened || message.Query != "" || len(message.Headers) < stored || hasAnswers(record))
	page.Lacking, err = v.lacking(record)
	if err != nil {
		return err
	}
	return show(v, "Event", page)
}

func hasAnswers(record *export.Record) bool {
	return slices.ContainsFunc(record.Deliveries, func(d export.Delivery) bool {
		return slices.ContainsFunc(d.Attempts, func(a export.Attempt) bool { return a.Response != "" || a.Location != "" })
	})
}

func (v *visit) routesOf(record *export.Record) (routes []eventRoute) {
	for _, d := range record.Deliveries {
		routes = append(routes, eventRoute{Delivery: d})
	}
	endpoint := v.Gateway.Config().Endpoint(record.Endpoint)
	if endpoint == nil || record.Request == nil {
		return routes
	}
	for _, d := range endpoint.Destinations {
		i := slices.IndexFunc(routes, func(route eventRoute) bool { return route.Destination == d.Queue.Destination })
		if i < 0 {
			routes = append(routes, eventRoute{Delivery: export.Delivery{Destination: d.Queue.Destination}, Open: true})
		} else {
			routes[i].Open = true
		}
	}
	return routes
}

func (v *visit) lacking(record *export.Record) (destinations []string, err error) {
	request := operator.Replay{Selection: search.Selection{Seqs: []uint64{record.Seq}}, OnlyUndelivered: true}
	_, err = v.operator.PreviewReplay(v.r.Context(), request, 1, func(result replay.Result) error {
		if result.Outcome == replay.OutcomeDryRun {
			destinations = append(destinations, result.Destination)
		}
		return nil
	})
	return destinations, err
}

func (v *visit) download() error {
	record, err := v.operator.Reveal(v.r.Context(), v.namedEvent())
	if err != nil {
		return err
	}
	if record.Request == nil {
		return &gateway.NotFoundError{Message: "This event's payload is " + record.Payload + "."}
	}
	body := record.Request.Body()
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": record.ID + extension(body)}))
	v.w.WriteHeader(http.StatusOK)
	_, _ = v.w.Write(body)
	return nil
}
