package inspector

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

func (v *visit) pause(paused bool) error {
	if _, err := v.operator.SetPaused(v.r.Context(), v.r.Form.Get("name"), paused); err != nil {
		return err
	}
	seeOther(v.w, "./")
	return nil
}

// replayRequest reads a replay of one event, of some failed ones by seq, or of all that failed.
func (v *visit) replayRequest() (operator.Replay, error) {
	form := v.r.Form
	selection := replay.Selection{States: []dedup.State{dedup.Failed}}
	if form.Has("id") {
		selection = replay.Selection{IDs: []string{form.Get("id")}, Endpoint: form.Get("endpoint")}
	} else if !form.Has("all") && !form.Has("seq") {
		return operator.Replay{}, badInput(errors.New("no event is selected; go back and tick at least one"))
	}
	selection.Before, selection.Destination = v.before(), form.Get("destination")
	if form.Has("all") {
		form.Del("seq")
	}
	for _, text := range form["seq"] {
		seq, err := strconv.ParseUint(text, 10, 62)
		if err != nil {
			return operator.Replay{}, badInput(err)
		}
		selection.Seqs = append(selection.Seqs, seq)
	}
	return operator.Replay{Selection: selection}, nil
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
	data.Total, err = v.operator.PreviewReplay(ctx, request, pageEvents, func(result replay.Result) error {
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
	_, err = v.operator.Replay(context.WithoutCancel(v.r.Context()), request, func(result replay.Result) error {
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
