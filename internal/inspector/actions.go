package inspector

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

func (v *visit) pause(paused bool) error {
	if _, err := v.Gateway.SetPaused(v.r.Context(), v.ledger, v.r.Form.Get("name"), paused); err != nil {
		return err
	}
	seeOther(v.w, "./")
	return nil
}

// replayRequest reads a replay of one event, of some failed ones by seq, or of all that failed.
func (v *visit) replayRequest() (gateway.Replay, error) {
	form := v.r.Form
	selection := replay.Selection{States: []dedup.State{dedup.Failed}}
	if form.Has("id") {
		selection = replay.Selection{IDs: []string{form.Get("id")}, Endpoint: form.Get("endpoint")}
	} else if !form.Has("all") && !form.Has("seq") {
		return gateway.Replay{}, badInput(errors.New("no event is selected; go back and tick at least one"))
	}
	query, err := selection.Query(v.r.Context(), v.ledger, v.before())
	if form.Has("all") {
		form.Del("seq")
	}
	for _, text := range form["seq"] {
		seq, err := strconv.ParseUint(text, 10, 62)
		if err != nil {
			return gateway.Replay{}, badInput(err)
		}
		query.Seqs = append(query.Seqs, seq)
	}
	return gateway.Replay{Query: query, States: selection.States, Destination: form.Get("destination")}, err
}

func (v *visit) preview() error {
	ctx := v.r.Context()
	request, err := v.replayRequest()
	if err != nil {
		return err
	}
	data := struct {
		Total  int
		Sample []replay.Result
		Form   url.Values
	}{Form: v.r.Form}
	if data.Total, err = v.ledger.Count(ctx, request.Query); err != nil {
		return err
	}
	// Events that arrive after the preview are not part of what is confirmed.
	data.Form.Set("before", strconv.FormatUint(request.Query.Before, 10))
	request.DryRun, request.Query.Limit = true, pageEvents
	err = v.Gateway.Replay(ctx, v.ledger, request, func(result replay.Result) error {
		data.Sample = append(data.Sample, result)
		return nil
	})
	if err != nil {
		return err
	}
	return show(v, "Preview replay", data)
}

func (v *visit) replay() error {
	request, err := v.replayRequest()
	if err != nil {
		return err
	}
	page, back := "failed", url.Values{}
	if form := v.r.Form; form.Has("id") {
		page, back, request.Patience = "event", url.Values{"id": {form.Get("id")}, "endpoint": {form.Get("endpoint")}}, 2*time.Second
	}
	outcomes := map[string]int{}
	err = v.Gateway.Replay(context.WithoutCancel(v.r.Context()), v.ledger, request, func(result replay.Result) error {
		outcomes[result.Outcome]++
		return nil
	})
	if err != nil {
		return err
	}
	for outcome, count := range outcomes {
		back.Set(outcome, strconv.Itoa(count))
	}
	seeOther(v.w, page+"?"+back.Encode())
	return nil
}
