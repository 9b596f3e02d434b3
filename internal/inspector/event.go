package inspector

import (
	"mime"
	"net/http"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

func (v *visit) record() (*replay.Record, error) {
	ctx, form := v.r.Context(), v.r.Form
	query := replay.Selection{IDs: []string{form.Get("id")}, Endpoint: form.Get("endpoint")}.Filter(v.ledger)
	query.Limit = 1
	events, err := v.ledger.List(ctx, query)
	if err != nil {
		return nil, err
	}
	if len(events) == 0 {
		return nil, &gateway.NotFoundError{Message: "No stored event has this id."}
	}
	return replay.Export(ctx, v.ledger, events[0], nil)
}

func (v *visit) event() error {
	record, err := v.record()
	if err != nil {
		return err
	}
	data := struct {
		*replay.Record
		Headers []dedup.Header
		Body    payload
	}{Record: record, Body: payload{Reveal: v.r.Form.Get("values") == "1"}}
	if record.Request != nil {
		message := record.Request.Message()
		data.Headers = message.Shown(record.ID)
		data.Body.format(message.Body)
	}
	return show(v, "Event", data)
}

func (v *visit) download() error {
	record, err := v.record()
	if err != nil {
		return err
	}
	if record.Request == nil {
		return &gateway.NotFoundError{Message: "This event's payload is " + record.Payload + "."}
	}
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": record.ID + ".json"}))
	v.w.WriteHeader(http.StatusOK)
	_, _ = v.w.Write(record.Request.Body())
	return nil
}
