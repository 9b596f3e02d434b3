package event

import (
	"fmt"
	"strings"
	"testing"
)

func TestNearMissesAreRefused(t *testing.T) {
	for pattern, meant := range map[string]string{
		"envelope.complete": "envelope.completed", "envelope_completed": "envelope.completed", "Envelope.Completed": "envelope.completed",
		"envelop.*": "envelope.*", "ENVELOPE.*": "envelope.*", "recipients.*": "recipient.*", "envelope": "envelope.*",
		"envelop.comp*": "envelope.comp*", "*.complete": "*.completed", "all": "*",
	} {
		err := Patterns{"invoice.paid", pattern}.CheckSpelling()
		if !strings.Contains(fmt.Sprint(err), fmt.Sprintf("did you mean %q", meant)) {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
	legal := append(Patterns{"*", "env*", "*.declined", "invoice.*", "user.created", "*.failed", "push", "orders/create", "=envelope.complete"}, Types...)
	if legal.Validate() != nil || legal.CheckSpelling() != nil {
		t.Error(legal.Validate(), legal.CheckSpelling())
	}
	exact := Patterns{"=envelope.complete"}
	if !exact.Match("envelope.complete") || exact.Match("envelope.completed") {
		t.Error("= does not select exactly its name")
	}
	for _, pattern := range []string{"", "=", "a|b", "a;", "!a.b", "{env.TYPES}", "'a'", "a\u00a0b"} {
		if (Patterns{pattern}).Validate() == nil {
			t.Errorf("%q is taken", pattern)
		}
	}
}

func TestExcludes(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a.*", "b.*"}: true, {"a.*", "b.c d"}: true, {"=a", "b"}: true,
		{"a.*", "*.b"}: false, {"a.*", "b a.c"}: false, {"", "b"}: false, {"*", "a/b"}: false, {"=a", "a"}: false,
	} {
		a, b := Patterns(strings.Fields(pair[0])), Patterns(strings.Fields(pair[1]))
		if a.Excludes(b) != want || b.Excludes(a) != want {
			t.Errorf("%q: want %v", pair, want)
		}
	}
}

func TestWildcardsCrossSlashes(t *testing.T) {
	for pattern, want := range map[string]bool{"orders*": true, "*create": true, "orders/*": true, "*/create": true, "orders/create": true, "orders.*": false} {
		if got := (Patterns{pattern}).Match("orders/create"); got != want {
			t.Errorf("%s: got %v", pattern, got)
		}
	}
}
