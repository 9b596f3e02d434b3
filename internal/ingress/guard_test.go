package ingress

import (
	"path"
	"strings"
	"testing"
)

func guard(t testing.TB, pattern string) Guard {
	g, err := NewGuard(pattern)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestGuardCoversAliases(t *testing.T) {
	g := guard(t, "/hooks/bona-fide")
	for alias := range strings.FieldsSeq(`/hooks/bona-fide /hooks/bona-fide/ /hooks/bona-fide/x /hooks/bona-fide/.. /hooks/bona-fide.json
		/hooks/bona-fide;x /HOOKS/Bona-Fide //hooks//bona-fide /x/../hooks/bona-fide /hooks/./bona-fide /hooks;v=1/bona-fide /hooks\bona-fide
		//hooks/bona-fide/.. /x/..;/hooks/bona-fide`) {
		if !g.Covers(alias) {
			t.Errorf("%s is not guarded", alias)
		}
	}
	for other := range strings.FieldsSeq(`/ /hooks /hooks/bona-fide-docs /hooks/bona-fid /api/hooks/bona-fide /hooks/bona-fide2`) {
		if g.Covers(other) {
			t.Errorf("%s is guarded", other)
		}
	}
}

func TestGuardPatterns(t *testing.T) {
	for _, c := range []struct {
		a, b    string
		overlap bool
	}{
		{"/hook", "/HOOK/test", true}, {"/hook", "/hook.json", true}, {"/hook/", "/hook", true}, {"/", "/x", true}, {"/hook*", "/hook-2", true},
		{"/hook", "/hook-2", false}, {"/hook/*", "/hook-2", false},
	} {
		if guard(t, c.a).Overlaps(guard(t, c.b)) != c.overlap || guard(t, c.b).Overlaps(guard(t, c.a)) != c.overlap {
			t.Errorf("%+v", c)
		}
	}
	for _, bad := range []string{"hook", "/*/hook", "/a/../b", "/{env.X}", "/a//b", "/a?b"} {
		if _, err := NewGuard(bad); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

// FuzzGuard holds the guard to the design's own words.
func FuzzGuard(f *testing.F) {
	f.Add("/hooks/bona-fide/..")
	f.Add("/a/../HOOKS//bona-fide.json")
	g := guard(f, "/hooks/bona-fide")
	f.Fuzz(func(t *testing.T, raw string) {
		for _, reading := range []string{raw, path.Clean(raw)} {
			rest, found := strings.CutPrefix(strings.ToLower(reading), "/hooks/bona-fide")
			if found && (rest == "" || strings.ContainsAny(rest[:1], "/.;")) && !g.Covers(raw) {
				t.Fatalf("%q is not guarded", raw)
			}
		}
		if g.Covers(raw) && !strings.Contains(strings.ToLower(raw), "bona-fide") {
			t.Fatalf("%q is guarded", raw)
		}
	})
}
