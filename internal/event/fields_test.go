package event

import (
	"net/http"
	"testing"
	"time"
	"unicode/utf8"
)

func FuzzFields(f *testing.F) {
	f.Add("data.0.id", "", []byte(`{"data":[{"id":1800000000123}]}`))
	f.Add("header:x-at", "1e400", []byte{0x1f, 0x8b})
	f.Fuzz(func(t *testing.T, source, value string, body []byte) {
		fields := Fields{Type: Source(source), Envelope: Source(source), CreatedAt: Source(source)}
		facts := fields.Read(http.Header{"X-At": {value}}, body)
		if len(facts.Type) > MaxFactBytes || !utf8.ValidString(facts.Envelope) || facts.CreatedAt.Year() > 9999 {
			t.Fatalf("got %+v", facts)
		}
	})
}

func TestTimesAsSendersWriteThem(t *testing.T) {
	for _, at := range []string{`"2027-01-15T08:00:00Z"`, `"2027-01-15T09:00:00.000+01:00"`, `1800000000`, `"1800000000.000"`, `1800000000000`} {
		if got := (Fields{CreatedAt: "at"}).Read(nil, []byte(`{"at":`+at+`}`)).CreatedAt; !got.Equal(time.Unix(1_800_000_000, 0)) {
			t.Errorf("%s is read as %s", at, got)
		}
	}
}
