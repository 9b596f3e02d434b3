package caddyfile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSlipsFailTheLoad(t *testing.T) {
	t.Setenv("TWO_LINES", "hunter2\nX: y")
	t.Setenv("CUT_PASSWORD", "12/hunter2")
	for options, want := range map[string]string{
		"events envelope.complete":                                   `did you mean "envelope.completed"`,
		"deliver app :1 {;events envelop.*;}":                        `did you mean "envelope.*"`,
		"events envelope.*;deliver app :1 {;events recipient.*;}":    "would get nothing",
		"events =envelope.complete invoice.paid":                     "",
		"deliver app 26002":                                          "a port with no host",
		"max_body 1,5MB":                                             "no comma",
		"max_body 1,500KB":                                           "no comma",
		"max_body 10":                                                "no unit is bytes",
		"max_body 1.5MB":                                             "",
		"max_body 1,048,576":                                         "",
		"event a":                                                    "did you mean events",
		"deliver app http://me:12/hunter2@crm":                       "percent-encode",
		"deliver app http://me:{env.CUT_PASSWORD}@crm":               "percent-encode",
		"deliver app http://me:a{hunter2}b@crm":                      "not known at load",
		"deliver app :1 {;header webhook-signature hunter2;}":        "the gateway sets it",
		"deliver app :1 {;header Content_Length 1;}":                 "the gateway sets it",
		"deliver app :1 {;header X-Key: hunter2;}":                   "no colon",
		"deliver app :1 {;header Authorization Bearer hunter2;}":     "a name and one value",
		"deliver app :1 {;header X-Key hunter2{env.UNSET_HERE};}":    "check that it is set",
		"deliver app :1 {;header X-Key {file./no/such/file};}":       "check that it is set",
		"deliver app :1 {;header X-Key {env.TWO_LINES};}":            "line break",
		"deliver app :1 {;header X-Id {http.bonafide.id};}":          "not known at load",
		"deliver app :1 {;header X-Tags `{\"a\":1.5}`;}":             "",
		"deliver app :1 {;header Host a;header host b;}":             "repeated",
		"deliver app :1 {;header Host http://a/;}":                   "not a host",
		"deliver app me:hunter2@crm {;header Authorization x;}":      "keep one",
		"deliver app {;header X-Key hunter2;route {;respond 204;};}": "header_up",
	} {
		config, err := adapt(endpoint(options))
		if err == nil {
			err = validate(config)
		}
		got := fmt.Sprint(err)
		if (err == nil) != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s\nwant %q, and no password; got %v", options, want, err)
		}
	}
}

func TestSlipsInJSONFailTheLoad(t *testing.T) {
	for fields, want := range map[string]string{
		`"timeout":30`:                                                      "nanoseconds",
		`"max_body":10`:                                                     "no unit is bytes",
		`"events":["Envelope.Sealed"]`:                                      `did you mean "envelope.sealed"`,
		`"deliver":[{"name":"a","url":"26002"}]`:                            "a port with no host",
		`"deliver":[{"name":"a","url":":1","retry_for":3600}]`:              "nanoseconds",
		`"deliver":[{"name":"a","url":":1","header":{"X-Key":[]}}]`:         "no value",
		`"deliver":[{"name":"a","url":":1","header":{"Webhook-Id":["a"]}}]`: "the gateway sets it",
	} {
		err := validate(fmt.Appendf(nil, `{"apps":{"http":{"servers":{"s":{"listen":[":8080"],"routes":[{"handle":[
			{"handler":"bonafide_webhooks","path":"/hook","secret":[%q],%s}]}]}}}}}`, secret, fields))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\nwant %q, got %v", fields, want, err)
		}
	}
}

func TestAMisplacedOptionIsToldItsPlace(t *testing.T) {
	blocks := map[string]string{
		"global options":     "{\nbonafide_webhooks {\n%s\n}\n}",
		"a site's":           endpoint("%s"),
		"a deliver line":     endpoint("deliver app :1 {;%s;}"),
		"a notify line":      "{\nbonafide_webhooks {\nnotify http://localhost:1 {\n%s\n}\n}\n}",
		"a fields block":     endpoint("fields {;%s;}"),
		"bonafide_inspector": site("bonafide_inspector {;%s;}"),
	}
	refusal := func(block, option string) string {
		_, err := adapt(fmt.Sprintf(block, option))
		return fmt.Sprint(err)
	}
	// The error for a made-up option lists the block's real ones, so a new option is tested too.
	optionsOf := func(block string) []string {
		_, list, found := strings.Cut(refusal(block, "zzzzzzzz"), "the options here are ")
		if !found {
			t.Fatalf("no options are listed for %q", block)
		}
		list, _, _ = strings.Cut(list, ", at ")
		return strings.Split(list, ", ")
	}
	for place, block := range blocks {
		elsewhere := blocks["a fields block"]
		if block == elsewhere {
			elsewhere = blocks["a site's"]
		}
		for _, option := range optionsOf(block) {
			want := place
			if slices.Contains(optionsOf(blocks["a site's"]), option) {
				want = "a site's" // deliver shares some
			}
			if got := refusal(elsewhere, option); !strings.Contains(got, want) {
				t.Errorf("%s: want %q, got %s", option, want, got)
			}
		}
	}
}
