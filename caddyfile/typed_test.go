package caddyfile_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/module"
)

func global(options string) string {
	return "{\nbonafide_webhooks {\n" + strings.ReplaceAll(options, ";", "\n") + "\n}\n}"
}

func TestValuesAsTheyAreTyped(t *testing.T) {
	for typed, plain := range map[string]string{
		global("retention 1y;min_free_disk 2 GiB"):                         global("retention 365d;min_free_disk 2147483648"),
		global("retention Forever;store Badger /x"):                        global("retention off;store badger /x"),
		global("retention 90 min;heartbeat http://a 5 minutes"):            global("retention 1.5h;heartbeat http://a 5m"),
		endpoint("mode Live;events a,b, c;keep_headers X-A,X-B"):           endpoint("mode live;events a b c;keep_headers X-A X-B"),
		endpoint("deliver app :1 {;retry_for 2 weeks;concurrency 1,000;}"): endpoint("deliver app :1 {;retry_for 14d;concurrency 1000;}"),
	} {
		got, err := adapt(typed)
		want, plainErr := adapt(plain)
		if err != nil || plainErr != nil || string(got) != string(want) {
			t.Errorf("%s\ngot %s, %v, %v", typed, got, err, plainErr)
		}
	}
	for text, want := range map[string]string{
		global("retention 6m"):                "minutes or months",
		global("retention 30"):                "no unit",
		endpoint("timeout 30s 5"):             "no unit",
		endpoint("events ,"):                  "one or more values",
		endpoint("deliver app :1 {;rate 5;}"): "a period",
	} {
		if _, err := adapt(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\nwant %q, got %v", text, want, err)
		}
	}
}

func TestJSONValuesAsTheyAreTyped(t *testing.T) {
	t.Setenv("HOME", "/home/dana")
	for _, c := range []struct {
		module      caddy.Module
		typed, want string
	}{
		{
			new(module.App),
			`{"store":{"badger":"~/x"},"retention":"1y","min_free_disk":"1 KiB","notify":[{"url":"u","after":"1 sec"}],"heartbeat":{"url":"u","interval":"1min"}}`,
			`{"store":{"badger":"/home/dana/x"},"retention":31536000000000000,"min_free_disk":1024,"notify":[{"url":"u","after":1000000000}],"heartbeat":{"url":"u","interval":60000000000}}`,
		},
		{
			new(module.Handler),
			`{"secret_file":"~/s","max_body":"1kB","timeout":"0s","events":"a, b","mode":"Live","deliver":[{"name":"a","events":["a,b"],"retry_for":"1 sec"}]}`,
			`{"secret_file":"/home/dana/s","max_body":1000,"events":["a","b"],"mode":"live","deliver":[{"name":"a","events":["a","b"],"retry_for":1000000000}]}`,
		},
		{new(module.App), `{"retention":"-1s"}`, `{"retention":-1000000000}`},
		{new(module.App), `{"retention":null}`, `{}`},
		{new(module.Handler), `{"deliver":[{"rate":50}]}`, "rate cannot be this JSON number; its type is string"},
		{new(module.App), `{"retention":"1m"}`, "retention has an m that could be minutes or months"},
		{new(module.Handler), `{"events":[""]}`, "events is blank"},
		{new(module.Handler), `{"deliver":[{"retries":1}]}`, `unknown field "retries"`},
	} {
		err := caddy.StrictUnmarshalJSON([]byte(c.typed), c.module)
		got, _ := json.Marshal(c.module)
		if string(got) != c.want && !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s\ngot %s, %v", c.typed, got, err)
		}
	}
}
