package ingress

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestGuardIndexMissesNoGuard(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	somePath := func(pieces ...string) string {
		path := "/"
		for range random.IntN(6) {
			path += pieces[random.IntN(len(pieces))]
		}
		return path
	}
	var index GuardIndex
	guards := make([]Guard, 100)
	for i := range guards {
		guards[i] = GuardOf(somePath("a", "B", "/", "é", ".php"), random.IntN(3) == 0)
		index.Add(guards[i], i)
	}

	spared := 0
	for range 5000 {
		path := somePath("a", "A", "b", "/", "/", "É", ".php", "/..", "/.", ";x", `\`, " ")
		candidates := index.Candidates(path)
		spared += len(guards) - len(candidates)
		for i, g := range guards {
			if g.Covers(path) && !slices.Contains(candidates, i) {
				t.Fatalf("%+v covers %q, and is no candidate", g, path)
			}
		}
	}
	if spared < 5000*len(guards)/2 {
		t.Errorf("the index spared only %d comparisons", spared)
	}
	for i, a := range guards {
		for j, b := range guards {
			if a.Overlaps(b) && !slices.Contains(index.Enclosing(a), j) && !slices.Contains(index.Enclosing(b), i) {
				t.Fatalf("%+v overlaps %+v, and neither encloses the other", a, b)
			}
		}
	}
}
