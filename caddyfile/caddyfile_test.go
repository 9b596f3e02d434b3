package caddyfile_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/bonafide-webhooks/caddy-bonafide/caddyfile"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

var update = flag.Bool("update", false, "write the expected JSON again")

const secret = "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0"

func adapt(text string) ([]byte, error) {
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(text), map[string]any{"filename": "Caddyfile"})
	return config, err
}

func validate(config []byte) error {
	var parsed caddy.Config
	if err := caddy.StrictUnmarshalJSON(config, &parsed); err != nil {
		return err
	}
	parsed.Logging = &caddy.Logging{Logs: map[string]*caddy.CustomLog{"default": {BaseLog: caddy.BaseLog{Level: "FATAL"}}}}
	return caddy.Validate(&parsed)
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	rig.Require(t, err)
	return string(content)
}

func TestEveryOption(t *testing.T) {
	text := read(t, "testdata/everything.Caddyfile")
	for _, variant := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		config, err := adapt(variant)
		rig.Require(t, err)
		var got bytes.Buffer
		rig.Require(t, json.Indent(&got, config, "", "\t"))
		if *update {
			rig.Require(t, os.WriteFile("testdata/everything.json", got.Bytes(), 0o644))
		}
		if got.String() != read(t, "testdata/everything.json") {
			t.Errorf("got:\n%s", &got)
		}
	}
}

func site(body string) string { return ":8080 {\n" + strings.ReplaceAll(body, ";", "\n") + "\n}" }

func endpoint(options string) string {
	return site("bonafide_webhooks /hook {;secret " + secret + ";" + options + ";}")
}

func TestAdaptErrorsGiveTheLine(t *testing.T) {
	twice := func(first, second string) string {
		return site("bonafide_webhooks /a {;secret x;" + first + ";};bonafide_webhooks /b {;secret x;" + second + ";}")
	}
	for text, want := range map[string]string{
		endpoint("leeway 5m"):                          `unknown option "leeway".*:4`,
		endpoint(secret):                               `unknown option on this line.*:4`,
		endpoint("timeout 1s;timeout 2s"):              `timeout is repeated.*:5`,
		endpoint("timeout 0s"):                         `above zero.*:4`,
		endpoint("tolerance " + secret):                `duration.*:4`,
		endpoint("tolerance 5ms"):                      `at least 1s.*:4`,
		endpoint("max_body 1TB"):                       `128MiB.*:4`,
		endpoint("mode prod"):                          `"live" or "test".*:4`,
		endpoint("events a|b"):                         `malformed.*:4`,
		endpoint("secret_file " + secret):              `takes a path.*:4`,
		endpoint("name a/b"):                           `a name is.*:4`,
		endpoint("deliver localhost:3000"):             `a name and then a URL.*:4`,
		endpoint("deliver app"):                        `either a URL or a route.*:4`,
		endpoint("deliver site :1"):                    `another name.*:4`,
		endpoint("deliver app ftp://x"):                `not an address.*:4`,
		endpoint("deliver app :1 {;rate fast;}"):       `not a rate.*:5`,
		endpoint("deliver app :1 {;concurrency 0;}"):   `above zero.*:5`,
		endpoint("deliver app :1 {;ordered yes;}"):     `no value.*:5`,
		endpoint("deliver app {;route {;nonsense;};}"): `unrecognized directive: nonsense`,
		endpoint("deliver a :1;deliver a :2"):          `two destinations.*:2`,
		site("bonafide_webhooks /hook"):                `a secret is needed.*:2`,
		site("bonafide_webhooks " + secret):            `must be a path.*:2`,
		site("bonafide_webhooks /*/x {;secret x;}"):    `plain path.*:2`,
		site("bonafide_inspector {;user admin;}"):      `everyone in.*:3`,
		twice("", ""):                                  `no name of their own.*:2.*:6`,
		twice("name n", "name n;mode live"):            `other options.*:2.*:6`,
		"{\nbonafide_webhooks {\nstore redis x\n}\n}":  `badger <dir>.*:3`,
	} {
		if _, err := adapt(text); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) || strings.Contains(err.Error(), secret[6:]) {
			t.Errorf("%s\nwant %s, and no secret; got %v", text, want, err)
		}
	}
}

func TestLoadErrors(t *testing.T) {
	two := func(first, second string) string {
		return "bonafide_webhooks " + first + " {;name a;secret " + secret + ";};bonafide_webhooks " + second + " {;name b;secret " + secret + ";}"
	}
	empty := filepath.Join(t.TempDir(), "empty")
	rig.Require(t, os.WriteFile(empty, []byte("# none yet\n"), 0o600))
	for text, want := range map[string]string{
		endpoint("name billing;secret whsec_!!"):                                             `endpoint "billing": secret 2 is not base64`,
		endpoint("secret {env.UNSET_FOR_TEST}"):                                              `secret 2, \{env.UNSET_FOR_TEST\}, is empty`,
		endpoint("app_secret changeme"):                                                      `app_secret 1 is 6 bytes`,
		endpoint("secret_file /no/such/file"):                                                `no such file`,
		site("bonafide_webhooks {;secret_file " + empty + ";}"):                              `holds no secret`,
		endpoint("deliver app :1 {;when 1 +;}"):                                              `when:`,
		endpoint("deliver app {env.UNSET_FOR_TEST}"):                                         `its URL`,
		endpoint("secret whpk_" + strings.Repeat("A", 43) + ";endpoint_id e;deliver app :1"): `add app_secret`,
		site(two("/hook", "/Hook/test")):                                                     `are aliases`,
		site(two("/hook", "/hook-2")):                                                        ``,
		site("handle_path /a/* {;" + strings.Replace(two("/hook", "/hook"), "};b", "};};handle_path /b/* {;b", 1) + ";}"): ``,
		"http://a.test, http://b.test:81 {\nbonafide_webhooks /hook {\nsecret " + secret + "\n}\n}":                       ``,
		"{\nbonafide_webhooks {\nencryption_key short\n}\n}":                                                              `at least 32`,
		"{\nbonafide_webhooks {\nstore badger {env.UNSET_FOR_TEST}/x\n}\n}":                                               `check that it is set`,
	} {
		config, err := adapt(text)
		rig.Require(t, err)
		if err := validate(config); (err == nil) != (want == "") || (err != nil && !regexp.MustCompile(want).MatchString(err.Error())) {
			t.Errorf("%s\nwant %q, got %v", text, want, err)
		}
	}
}

func TestEveryConfigInTheDocs(t *testing.T) {
	examples, _ := filepath.Glob("../examples/*Caddyfile")
	pages, _ := filepath.Glob("../docs/*.md")
	var texts []string
	for _, example := range examples {
		texts = append(texts, read(t, example))
	}
	t.Setenv("BONA_FIDE_WEBHOOK_SECRET", secret)
	for _, page := range append(pages, "../README.md") {
		for _, block := range regexp.MustCompile("(?s)```(caddyfile|json)\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
			if block[1] == "caddyfile" {
				texts = append(texts, block[2])
			} else if strings.Contains(block[2], `"apps"`) {
				rig.Require(t, validate([]byte(block[2])))
			}
		}
	}
	if len(texts) < 10 {
		t.Fatalf("found only %d Caddyfiles", len(texts))
	}
	for _, text := range texts {
		if _, err := adapt(text); err != nil {
			t.Errorf("%s\n%v", text, err)
		}
	}
}
