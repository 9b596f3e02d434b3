package search

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
)

func TestSelection(t *testing.T) {
	now := time.Date(2027, 1, 10, 12, 0, 0, 0, time.FixedZone("", 2*3600))
	for query, want := range map[string]string{
		"since=2h":                                     "since=2027-01-10T08:00:00Z",
		"since=7d&until=1d12h":                         "since=2027-01-03T10:00:00Z&until=2027-01-08T22:00:00Z",
		"since=2027-01-05&until=2027-01-05":            "since=2027-01-04T22:00:00Z&until=2027-01-05T22:00:00Z",
		"until=2027-01-05T01:02:03.5Z":                 "until=2027-01-05T01:02:03.5Z",
		"state=Failed,+pending&type=a.*,b":             "state=failed&state=pending&type=a.*&type=b",
		"since=01/02/2027":                             "is not a time",
		"since=1h&until=2h":                            "is after until",
		"state=done":                                   `no state is named "done"; the states are`,
		"signed_by=whsec_abc":                          "8 hex digits",
		"state=faild":                                  `did you mean "failed"`,
		"since=yesterday&until=Yesterday":              "since=2027-01-08T22:00:00Z&until=2027-01-09T22:00:00Z",
		"since=2027-01-02+10:00&limit=1,000&mode=Live": "limit=1000&mode=live&since=2027-01-02T08:00:00Z",
		"until=0001-01-01T00:00:00Z":                   "before any event",
		"until=1970-01-01T00:00:00Z":                   "before any event",
		"type=Envelope.Completed":                      `did you mean "envelope.completed"`,
		"limit=0":                                      "above zero",
	} {
		values, _ := url.ParseQuery(query)
		selection, err := ParseSelection(values, now)
		got, _ := url.QueryUnescape(selection.Values().Encode())
		if (err == nil && got != want) || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %s, %v", query, got, err)
		}
	}

}

func TestSelectionOfAnExport(t *testing.T) {
	const file = `{"format":1,"id":"a","endpoint":"shop","envelope_id":"x,y"}
{"format":1,"id":"b"}
{"format":1,"id":"c"}`
	for want, selection := range map[string]Selection{
		"[b c]": {Limit: 2}, "[]": {ExternalID: "other"}, `[a the file has no event with id "z"]`: {IDs: []string{"a", "z"}},
		`[in the file, no endpoint is named "Shop"; did you mean "shop"?]`: {Endpoint: "Shop"},
		`[in the file, no destination is named "app"; there is none]`:      {Destination: "app"},
		"[a]": {Envelope: "x,y"}, fmt.Sprint([]error{ErrList}): {Envelope: "x,z"},
	} {
		var got []string
		for r, err := range selection.Apply(export.Read(strings.NewReader(file))) {
			if err != nil {
				got = append(got, err.Error())
			} else {
				got = append(got, r.ID)
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%+v: got %s", selection, got)
		}
	}
}
