package operator

import (
	"slices"
	"testing"
)

func TestReadingsAndRefusalsPushOutOnlyTheirOwn(t *testing.T) {
	actions := slices.Concat(
		slices.Repeat([]storedAction{{Action: Action{Kind: Revealed, Outcome: Done}}}, keptActions),
		slices.Repeat([]storedAction{{Action: Action{Kind: Erased, Outcome: Refused}}}, keptActions/10),
		[]storedAction{
			{Action: Action{ID: "export", Kind: Exported, Outcome: Done}},
			{Action: Action{ID: "refusal", Kind: Erased, Outcome: Refused}},
			{Action: Action{ID: "erasure", Kind: Erased, Outcome: Done}},
		})
	if got := surplus(actions); !slices.Equal(got, []string{"export", "refusal"}) {
		t.Fatalf("removed %q", got)
	}
}
