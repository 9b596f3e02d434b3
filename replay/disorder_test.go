package replay

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
)

func TestDisorderIsSeededAndLosesNothing(t *testing.T) {
	var file strings.Builder
	for i := range 2500 {
		fmt.Fprintf(&file, `{"format":1,"id":"%04d"}`+"\n", i)
	}
	run := func(seed uint64) (ids []string) {
		random := rand.New(rand.NewPCG(seed, 0))
		for r, err := range Shuffle(Duplicate(export.Read(strings.NewReader(file.String())), 0.5, random), random) {
			if err != nil {
				t.Fatal(err)
			}
			ids = append(ids, r.ID)
		}
		return ids
	}
	got := run(1)
	if !slices.Equal(got, run(1)) || slices.Equal(got, run(2)) || slices.IsSorted(got) || len(got) < 3500 || len(got) > 4000 {
		t.Errorf("%d events, starting %v", len(got), got[:5])
	}
	slices.Sort(got)
	if len(slices.Compact(got)) != 2500 {
		t.Error("events were lost")
	}
}
