package inspector

import (
	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

const (
	// More endpoints than this share one table, and each has a page of its own.
	endpointCards = 4
	// shownAlerts leaves the rest of the page in reach when every endpoint has a problem.
	shownAlerts = 6
)

type overviewPage struct {
	*health.Status
	// Only is the endpoint that the page is about, if one. It then has no chart, which is of them all.
	Only   string
	Chart  *chart
	Alerts []alert
	Cards  []endpointCard
	// Compact is true if the endpoints share one table.
	Compact bool
}

type endpointCard struct {
	*health.EndpointStatus
	Rows []destinationRow
}

type destinationRow struct {
	*health.DestinationStatus
	Queue dedup.Queue
}

// PassThrough reports whether live events go round the queue, so that a pause stops only replays.
func (r destinationRow) PassThrough() bool { return r.Name == dedup.Site }

// Link leads to the destination's deliveries in a state.
func (r destinationRow) Link(page string, state dedup.State) string {
	return page + "?" + search.Selection{Endpoint: r.Queue.Endpoint, Destination: r.Name, States: []dedup.State{state}}.Values().Encode()
}

func newEndpointCard(endpoint *health.EndpointStatus) endpointCard {
	card := endpointCard{EndpointStatus: endpoint}
	for _, d := range endpoint.Destinations {
		card.Rows = append(card.Rows, destinationRow{d, dedup.Queue{Endpoint: endpoint.Name, Destination: d.Name}})
	}
	return card
}

func (v *visit) overview() error {
	form := v.r.Form
	page := overviewPage{Status: v.Gateway.Status(v.r.Context()), Only: human.Pasted(form.Get("endpoint"))}
	if page.Only == "" {
		page.Chart = v.chart(form.Get("range"))
	} else if err := operator.Narrow(page.Status, page.Only); err != nil {
		return err
	}
	for _, endpoint := range page.Endpoints {
		page.Cards = append(page.Cards, newEndpointCard(endpoint))
	}
	page.Compact = len(page.Endpoints) > endpointCards
	problems := page.Problems
	if page.Only == "" && form.Get("problems") != "all" {
		problems = problems[:min(len(problems), shownAlerts)]
	}
	for _, p := range problems {
		page.Alerts = append(page.Alerts, newAlert(p, v.ReadOnly))
	}
	return show(v, "Overview", page)
}

func (v *visit) refusals() error {
	only := human.Pasted(v.r.Form.Get("endpoint"))
	status := v.Gateway.Status(v.r.Context())
	if only != "" {
		if err := operator.Narrow(status, only); err != nil {
			return err
		}
	}
	return show(v, "Refusals", struct {
		Only     string
		Refusals []monitor.Refusal
	}{only, status.Refusals})
}
