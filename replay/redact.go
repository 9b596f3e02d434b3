package replay

import (
	"bytes"
	"encoding/json"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

// kept is a tree of the fields that redaction leaves as they are. An array's
// items are under "[]", and a leaf is an empty tree that is not nil.
type kept map[string]kept

var keptFields = kept{
	"id": {}, "type": {}, "createdAt": {}, "timestamp": {}, "testMode": {},
	"data": {"envelope": {
		"id": {}, "status": {}, "seal": {},
		"recipients": {"[]": {"id": {}, "role": {}, "status": {}}},
	}},
}

// Redact takes out of a record what could identify a person. Its body keeps its
// shape and is no longer gzipped, or is emptied if it is not JSON.
func (r *Record) Redact() {
	r.Redacted, r.ExternalID = true, ""
	for _, d := range r.Deliveries {
		for i := range d.Attempts {
			d.Attempts[i].Response, d.Attempts[i].Location = "", ""
		}
	}
	if r.Request == nil {
		return
	}
	var redacted []byte
	if body := event.Plain(r.Request.Body()); json.Valid(body) { // which also bounds the depth
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		redacted = appendRedacted(nil, decoder, keptFields)
	}
	r.Request.Query, r.Size = "", len(redacted)
	r.Request.Headers.Del("Content-Encoding")
	r.Request.setBody(redacted)
}

// appendRedacted appends the next value of valid JSON.
func appendRedacted(out []byte, in *json.Decoder, keep kept) []byte {
	token, _ := in.Token()
	opening, isNested := token.(json.Delim)
	if !isNested {
		if keep == nil || len(keep) > 0 {
			token = standIn(token)
		}
		return appendJSON(out, token)
	}
	out = append(out, byte(opening))
	for first := true; in.More(); first = false {
		if !first {
			out = append(out, ',')
		}
		inner := keep["[]"]
		if opening == '{' {
			name, _ := in.Token()
			out, inner = append(appendJSON(out, name), ':'), keep[name.(string)]
		}
		out = appendRedacted(out, in, inner)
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
