package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// story gives every statistic something to save.
func story(m *Monitor) {
	for _, endpoint := range []string{"b", "a"} {
		queue := dedup.Queue{Endpoint: endpoint, Destination: "app"}
		m.Matched(endpoint, nil, signature.Match{Fingerprints: []string{"old", "new"}}, time.Now())
		m.Attempt(queue, "a.b", dedup.Attempt{Status: 204})
		time.Sleep(time.Second)
		m.Matched(endpoint, nil, signature.Match{Fingerprints: []string{"new"}}, time.Now())
		m.Attempt(queue, "a.b", dedup.Attempt{Status: 500})
		m.Refused(Refusal{Endpoint: endpoint, Outcome: Stale, At: time.Now(), Reason: "301 seconds old"}, nil)
	}
}

// expectStory checks for what so many tellings of the story leave.
func expectStory(t *testing.T, m *Monitor, times int) {
	t.Helper()
	traffic := m.Traffic().Sum(time.Now().Add(-time.Hour), time.Now().Add(time.Minute))
	for _, endpoint := range []string{"a", "b"} {
		queue := dedup.Queue{Endpoint: endpoint, Destination: "app"}
		if tally := traffic.Tally(queue); tally.Attempts != 2*times || tally.Successes != times {
			t.Errorf("%s: %+v", endpoint, tally)
		}
		report := m.Secrets(endpoint, []signature.Secret{{Fingerprint: "old"}, {Fingerprint: "new"}})
		if report.Use("new").Matches != 2*times || !report.Unneeded("old") {
			t.Errorf("%s: %+v", endpoint, report)
		}
		if streak := m.Streaks().Of(Attempts, queue.String()); streak.Count != 1 || streak.Types.Commonest() != "a.b" {
			t.Errorf("%s: %+v", endpoint, streak)
		}
	}
	if running := m.Streaks().Running(Attempts); len(running) != 2 {
		t.Errorf("running: %v", running)
	}
	if refusals := m.Refusals(); len(refusals) != 2 || refusals[0].Endpoint != "a" || refusals[1].Count != times {
		t.Errorf("refusals: %+v", refusals)
	}
}

// The files in testdata are the story as an earlier version saved it.
func TestStatisticsAreStoredAsOtherVersionsStoreThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, m := openLedger(t), New(discard)
		story(m)
		check(t, m.Save(t.Context(), ledger, true))
		ours, err := ledger.Settings(t.Context())
		check(t, err)
		for _, name := range []string{"secrets", "streaks", "refusals", "traffic"} {
			theirs, err := os.ReadFile(filepath.Join("testdata", name+".cbor"))
			check(t, err)
			// The entries come in any order.
			if !slices.Equal(sortedBytes(ours[name]), sortedBytes(theirs)) {
				t.Errorf("%s: got %x, want %x", name, ours[name], theirs)
			}
			check(t, ledger.EditSetting(t.Context(), name, func([]byte) []byte { return theirs }))
		}
		upgraded := New(discard)
		check(t, upgraded.Load(t.Context(), ledger))
		expectStory(t, upgraded, 1)
	})
}

// sortedBytes leaves out the checksum.
func sortedBytes(encoded []byte) []byte {
	return slices.Sorted(slices.Values(encoded[:len(encoded)-crc32.Size]))
}

func TestNewsCountsOnceWhetherSavedOrNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, m, otherNode := openLedger(t), New(discard), New(discard)
		story(m)
		expectStory(t, m, 1)
		check(t, m.Save(t.Context(), ledger, true))
		story(m)
		expectStory(t, m, 2)

		broken, err := dedup.NewLedger(t.Context(), fullStore{}, seal.Keys{})
		check(t, err)
		if m.Save(t.Context(), broken, true) == nil {
			t.Error("a failed save gave no error")
		}
		expectStory(t, m, 2)
		check(t, m.Save(t.Context(), ledger, true))
		check(t, otherNode.Load(t.Context(), ledger))
		story(otherNode)
		expectStory(t, otherNode, 3)
	})
}

// fullStore is empty, and saves nothing.
type fullStore struct{ dedup.Store }

func (fullStore) Totals(context.Context) (dedup.Totals, error) { return dedup.Totals{}, nil }

func (fullStore) EditSetting(context.Context, string, func([]byte) []byte) error {
	return errors.New("the disk is full")
}

func TestALargeRecordIsSavedLessOften(t *testing.T) {
	for endpoints, want := range map[int]time.Duration{smallRecord: 2 * time.Second, 4000: 20 * time.Second, 15000: longestInterval} {
		synctest.Test(t, func(t *testing.T) {
			ledger, m := openLedger(t), New(discard)
			for i := range endpoints {
				m.End(Unverified, fmt.Sprint(i))
			}
			check(t, m.Save(t.Context(), ledger, true))
			start := time.Now()
			m.Extend(Unverified, "0", "stale", "")
			otherNode := New(discard)
			for otherNode.Streaks().Of(Unverified, "0").Count == 0 && time.Since(start) < time.Hour {
				time.Sleep(time.Second)
				check(t, m.Save(t.Context(), ledger, false))
				check(t, otherNode.Load(t.Context(), ledger))
			}
			// The other node first read it a second after the start.
			if took := time.Since(start); took < want || took > want+time.Second {
				t.Errorf("with %d endpoints, the other node knew after %s, want %s", endpoints, took, want)
			}
		})
	}
}

func TestAnEventAndAReportCostTheSameBesideManyEndpoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, m := openLedger(t), New(discard)
		allocations := func() float64 {
			check(t, m.Save(t.Context(), ledger, true))
			return testing.AllocsPerRun(10, func() {
				deliver(m, dedup.Queue{Endpoint: "busy", Destination: "app"})
				m.Secrets("busy", inForce)
				m.Streaks()
				m.Traffic()
			})
		}
		alone := allocations()
		for i := range 1000 {
			deliver(m, dedup.Queue{Endpoint: fmt.Sprint(i), Destination: "app"})
		}
		if beside := allocations(); beside > 1.5*alone {
			t.Errorf("%v allocations alone, and %v beside 1,000 endpoints", alone, beside)
		}
	})
}

func TestAFloodOfReasonsPushesOutOnlyItsOwnOldest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(discard)
		m.Refused(Refusal{Endpoint: "e", Outcome: Stale, At: time.Now()}, nil)
		for i := range 20 {
			time.Sleep(time.Second)
			m.Refused(Refusal{Endpoint: "e", Outcome: Malformed, At: time.Now(), Reason: string(rune('a' + i))}, nil)
		}
		var got string
		for _, refusal := range m.Refusals() {
			got += cmp.Or(refusal.Reason, " "+string(refusal.Outcome))
		}
		if got != "tsrqpo stale" {
			t.Errorf("got %q", got)
		}
		time.Sleep(refusalLife + time.Second)
		if left := m.Refusals(); len(left) > 0 {
			t.Errorf("after their time: %+v", left)
		}
	})
}
