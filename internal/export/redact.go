package export

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
)

// Redact takes out of a record what could identify a person. Its body keeps its
// shape and is no longer gzipped, or is emptied if it is not JSON. The fields at keep stay as they are.
func (r *Record) Redact(keep ...KeptPath) {
	r.Redacted = true
	r.ExternalID = ""
	for _, d := range r.Deliveries {
		for i := range d.Attempts {
			d.Attempts[i].Response = ""
			d.Attempts[i].Location = ""
		}
	}
	if r.Request == nil {
		return
	}
	var redacted []byte
	if body := event.Text(r.Request.Body()); json.Valid(body) { // which also bounds the depth
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		redacted = appendRedacted(nil, decoder, slices.Concat(alwaysKept, keep))
	}
	r.Request.Query = ""
	r.Size = len(redacted)
	r.Request.Headers.Del("Content-Encoding")
	maps.DeleteFunc(r.Request.Headers, func(name string, _ []string) bool { return !sender.KeptByDefault(name) })
	r.Request.setBody(redacted)
}

// appendRedacted appends the next value of valid JSON.
func appendRedacted(out []byte, in *json.Decoder, keep keptPaths) []byte {
	token, _ := in.Token()
	opening, isNested := token.(json.Delim)
	if !isNested {
		if !keep.endHere() {
			token = standIn(token)
		}
		return appendJSON(out, token)
	}
	out = append(out, byte(opening))
	for i := 0; in.More(); i++ {
		if i > 0 {
			out = append(out, ',')
		}
		if opening == '[' {
			out = appendRedacted(out, in, keep.ofItem(i))
			continue
		}
		name, _ := in.Token()
		out = append(appendJSON(out, name), ':')
		out = appendRedacted(out, in, keep.ofField(name.(string)))
	}
	closing, _ := in.Token()
	return append(out, byte(closing.(json.Delim)))
}

func standIn(token json.Token) json.Token {
	switch token.(type) {
	case string:
		return "redacted"
	case json.Number:
		return 0
	case bool:
		return false
	default:
		return nil
	}
}

func appendJSON(out []byte, token json.Token) []byte {
	encoded, _ := json.Marshal(token) // it came from JSON
	return append(out, encoded...)
}

// Redacted redacts each record of a source.
func Redacted(source Source, keep []KeptPath) Source {
	return func(yield func(*Record, error) bool) {
		for r, err := range source {
			if err == nil {
				r.Redact(keep...)
			}
			if !yield(r, err) {
				return
			}
		}
	}
}
