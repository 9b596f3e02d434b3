package module

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
)

// Fields says where a sender puts each fact: a gjson path in the body, or "header:Name".
type Fields struct {
	// What "events" filters by.
	Type string `json:"type,omitempty"`

	// What groups events, for timelines, "ordered" and erasure.
	Envelope string `json:"envelope,omitempty"`

	// The customer's id, which is kept sealed.
	ExternalID string `json:"external_id,omitempty"`

	// When the event happened: RFC 3339, or Unix seconds or milliseconds.
	CreatedAt string `json:"created_at,omitempty"`
}

// sender returns the endpoint's sender, with its own fields and headers.
func (o *Options) sender() (sender.Sender, error) {
	known, err := sender.Named(o.Sender)
	if err != nil {
		return known, err
	}
	fields := event.Fields{
		Type: event.Source(o.Fields.Type), Envelope: event.Source(o.Fields.Envelope),
		ExternalID: event.Source(o.Fields.ExternalID), CreatedAt: event.Source(o.Fields.CreatedAt),
	}
	if err := cmp.Or(fields.Type.Check(), fields.Envelope.Check(), fields.ExternalID.Check(), fields.CreatedAt.Check()); err != nil {
		return known, fmt.Errorf("a field %w", err)
	}
	for _, name := range slices.Concat(o.KeepHeaders, fields.Headers()) {
		if err := delivery.CheckKeptHeader(name); err != nil {
			return known, err
		}
	}
	switch {
	case o.Tolerance != 0 && !known.Scheme.SignsTime():
		return known, fmt.Errorf("%s signs no time, so tolerance would have no effect; remove it", known.Name)
	case o.Mode != "" && known.Fields.TestMode == "" && known.Fields.LiveMode == "":
		return known, fmt.Errorf("%s does not say which events are tests, so mode would have no effect; remove it", known.Name)
	}
	return known.With(fields, o.KeepHeaders), nil
}
