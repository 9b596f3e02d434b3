package account

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

func TestIDListsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"":                                             "[] []",
		"evt_1\r\n\"evt_2\"\r\n'evt_3',":               "[evt_1 evt_2 evt_3] []",
		"# not evt_0\nevt_1 # nor evt_2":               "[evt_1] []",
		"event_id,type\nevt_1,a.b\n\n":                 "[evt_1] [1]",
		"| ID |\n|---|\n| `evt_1` |":                   "[evt_1] [1 2]",
		"{\"id\":\"evt_1\"} evt_2\nevt_3":              "[evt_1 evt_2 evt_3] []",
		"[\n{\"n\":\"a #1\",\"of\":\"evt_1\"}\n]\nend": "[evt_1] [4]",
		"evt_1\nenv_2":                                 "line 2 has an id that is not an event's",
		"evt_1\nevt_2a…":                               "not a whole event id",
		"evt_1 EVT_2":                                  "not a whole event id",
		"no ids":                                       "no line has an event id",
	} {
		list, err := ParseIDList(text)
		got := fmt.Sprint(list.IDs, list.Skipped)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestRotationEndsOnlyItsOwnSecrets(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	a, _ := signature.Generate()
	b, _ := signature.Generate()
	fresh, _ := signature.Generate()
	expand := strings.NewReplacer("A", a, "B", b, "N", fresh, "soon", "until 2027-01-01T01:00:00Z", "tomorrow", "until 2027-01-02T00:00:00Z",
		"@", "# endpoint=", "|", "\n").Replace
	for _, c := range []struct {
		before, after string // no after means a refusal
		revoke        bool
	}{
		{"A # ours", "N @x|A tomorrow @x # ours|", false},
		{"A|B soon", "N @x|A tomorrow @x|B soon @x|", false},
		{"A|B soon", "N @x|", true},
		{"A|B", "", false},
		{"A @y|B", "", false},
		{"A @y", "N @x|A @y|", false},
		{"A @x|B", "N @x|A tomorrow @x|B|", false},
		{"A @x|B", "", true},
		{"A @x|A|B @y", "N @x|B @y|", true},
	} {
		path := filepath.Join(t.TempDir(), "secrets")
		if err := os.WriteFile(path, []byte(expand(c.before)), 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := PrepareSecretFile(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(file.Close)
		replaced, err := file.Replaced(Rotation{Owner: "x", Window: 24 * time.Hour, Revoke: c.revoke}, now)
		if (err != nil) != (c.after == "") {
			t.Errorf("%+v: %v", c, err)
		}
		if err != nil {
			continue
		}
		change := Change{Owner: "x", Replaced: replaced, Until: now}
		if !c.revoke {
			change.Until = now.Add(24 * time.Hour)
		}
		err = file.Save(fresh, change, now)
		saved, _ := os.ReadFile(path)
		if err != nil || string(saved) != expand(c.after) {
			t.Errorf("%+v: saved %s, %v", c, saved, err)
		}
	}
}
