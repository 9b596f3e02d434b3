package event

import (
	"strings"
	"testing"
	"time"
)

func TestRead(t *testing.T) {
	for body, want := range map[string]Facts{
		`{"data":{"envelope":{"metadata":{"id":"no"},"id":"env_1","status":"completed","externalId":"\u05d0"}},"type":"a.b","testMode":false,"createdAt":"2027-01-02T03:04:05.006Z"}`: {
			Type: "a.b", Mode: Live, Envelope: "env_1", Status: "completed", ExternalID: "א", CreatedAt: time.Date(2027, 1, 2, 3, 4, 5, 6e6, time.UTC),
		},
		"\ufeff {\"testMode\":true,\"data\":{\"envelope\":{\"externalId\":42}}}": {Mode: Test, ExternalID: "42"},
		`{"type":{"a":1},"testMode":"true","createdAt":5,"data":[]}`:             {},
		`{"type":"` + strings.Repeat("é", 200) + `"}`:                            {Type: strings.Repeat("é", 128)},
		`text with {"type":"a"} in it`:                                           {},
		``:                                                                       {},
	} {
		raw := []byte(body)
		got := Read(raw)
		clear(raw) // the facts must not point into the body
		if got != want {
			t.Errorf("%s: got %+v, want %+v", body, got, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	p := Patterns{"envelope.*", "recipient.signed"}
	for eventType, want := range map[string]bool{"envelope.sealed": true, "recipient.signed": true, "recipient.sent": false, "envelopes": false, "": false} {
		if p.Match(eventType) != want || !(Patterns{"*"}).Match(eventType) || !(Patterns{}).Match(eventType) {
			t.Errorf("%q", eventType)
		}
	}
	if p.Validate() != nil || (Patterns{"a,b"}).Validate() == nil || (Patterns{"[a"}).Validate() == nil {
		t.Error("Validate")
	}
}

func TestReadWithinCountsDecompressedBytes(t *testing.T) {
	const plain = `{"type":"a.b"}`
	body := Gzip([]byte(plain))
	if facts, fits := BonaFide.ReadWithin(nil, body, int64(len(plain))); !fits || facts.Type != "a.b" {
		t.Errorf("at the limit: got %+v, %v", facts, fits)
	}
	if _, fits := BonaFide.ReadWithin(nil, body, int64(len(plain))-1); fits {
		t.Error("a byte over the limit fits")
	}
}
