package badgerstore

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
)

func prune(f *storetest.Fixture, retention, after time.Duration) {
	_, _, err := f.Prune(f.Context(), retention, time.Now().Add(after))
	f.OK(err)
}

func TestPruningGivesSpaceBackAndSparesTheRest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	fill(f, "evt", 4000, 20_000)
	answerAll(f, 20, 500, -1)
	answerAll(f, 3960, 204, 0)
	f.Reopen()
	prune(f, time.Hour, 2*time.Hour)
	if size := storeOf(f).log.Size(); size > 3<<20 {
		t.Errorf("the log has %d bytes for 40 payloads and 4,000 ids", size)
	}
	want := summaries(f)
	reopenWithoutIndex(f)
	f.Equal("events that differ after a rebuild", differences(summaries(f), want), "[]")
	f.Equal("events with payloads", len(f.Find(dedup.Query{Payloads: []dedup.PayloadState{dedup.PayloadHeld}})), 40)

	answerAll(f, 20, 204, 0)
	prune(f, time.Hour, 8*day)
	reopenWithoutIndex(f)
	f.Equal("once the ids have gone too", len(f.Find(dedup.Query{})), 20)
	f.Add(storetest.Arrival("next", ""))
	f.Equal("the next seq", f.Get("next").Seq, 4001)
	f.Equal("damage", damage(f), "")
}

func TestAnExpiredPayloadLeavesTheDiskWithinADay(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	fill(f, "evt", 200, 5000)
	expired := f.Get(answerAll(f, 1, 204, 0)[0])
	sealed, err := f.Store.Payloads(t.Context(), expired.Seq)
	f.OK(err)

	prune(f, 30*day, 30*day+time.Minute)
	f.Equal("files with its key, once it expires", filesWith(f, dir, expired.Vault.Sealed), "[]")
	f.Equal("segments, as so little garbage is not worth a copy", len(filesWith(f, dir, sealed[0])), 1)
	prune(f, 30*day, 31*day)
	f.Equal("files with its sealed bytes, a day later", filesWith(f, dir, sealed[0]), "[]")
	f.Equal("the backlog", len(answerAll(f, 200, 204, 0)), 199)
}

func TestAFailingAppGrowsNothing(t *testing.T) {
	t.Parallel()
	f := fixtureAt(t, t.TempDir())
	var destinations []string
	for i := range 11 {
		destinations = append(destinations, fmt.Sprint("app", i))
	}
	_, err := f.Accept(t.Context(), storetest.Arrival("a", ""), destinations)
	f.OK(err)
	before := storeOf(f).log.Size()
	for range 10 {
		for _, name := range destinations {
			leases, _, err := f.Lease(t.Context(), dedup.LeaseRequest{Queue: dedup.Queue{Endpoint: "default", Destination: name}, Limit: 1, FailingLimit: 1})
			f.OK(err)
			now := dedup.At(time.Now())
			f.OK(f.Record(leases[0], dedup.Result{Attempt: dedup.Attempt{At: now, Status: 500}, RetryAt: now, Response: &dedup.Response{Body: make([]byte, 1024)}}))
		}
	}
	f.Equal("the log's size", storeOf(f).log.Size(), before)
	e := f.Get("a")
	f.Equal("the record is small", historySize(e) <= 32<<10, true)
	for _, d := range e.Deliveries {
		f.Equal("the last answer is kept", []any{d.Tries, d.Attempts[len(d.Attempts)-1].Response != nil}, "[10 true]")
	}
}

func TestOnALowDiskHistoryGoesBeforeEvents(t *testing.T) {
	t.Parallel()
	var minFree atomic.Int64
	o := optionsAt(t.TempDir())
	o.MinFreeDisk = minFree.Load
	f := fixtureWith(t, o)
	minFree.Store(storeOf(f).free() * 2 / 3)
	fill(f, "evt", 2, 100)
	answerAll(f, 6, 500, 0)
	d := f.Get("evt0").Deliveries[0]
	f.Equal("history", []any{d.Tries, len(d.Attempts), d.Attempts[0].Status, len(d.Attempts[0].Response)}, "[3 1 500 0]")

	minFree.Store(1 << 60)
	_, err := f.Accept(t.Context(), storetest.Arrival("refused", ""), nil)
	f.Equal("a new event", strings.Contains(fmt.Sprint(err), "free some space"), true)
	f.Equal("the backlog drains", len(answerAll(f, 9, 204, 0)), 2)
	f.OK(f.Erase(t.Context(), []uint64{1}, time.Now()))
	prune(f, time.Hour, day)
	f.Equal("what is left", len(f.Find(dedup.Query{Payloads: []dedup.PayloadState{dedup.PayloadHeld}})), 0)
}
