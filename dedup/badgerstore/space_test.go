package badgerstore

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// discardMost discards all events but one in every, and returns the bodies of those by id.
func discardMost(f *storetest.Fixture, every int) map[string]string {
	kept, rest := map[string]string{}, []uint64{}
	for i, e := range f.Find(dedup.Query{}) {
		if i%every == 0 {
			kept[e.ID] = f.Body(e.ID)
		} else {
			rest = append(rest, e.Seq)
		}
	}
	_, err := f.Discard(f.Context(), dedup.Query{Seqs: rest}, "", time.Now())
	f.OK(err)
	return kept
}

func prune(f *storetest.Fixture) {
	_, _, err := f.Prune(f.Context(), time.Hour, time.Now().Add(2*time.Hour))
	f.OK(err)
}

func TestPruningGivesSpaceBackAndSparesTheRest(t *testing.T) {
	for _, size := range []int{500, 40_000} { // through the journal, and past it
		f := fixtureAt(t, t.TempDir())
		fill(f, "evt", min(20_000, 100<<20/size), size)
		kept := discardMost(f, 50)
		check := func(f *storetest.Fixture) {
			for id, body := range kept {
				if got, err := f.Message(t.Context(), f.Get(id), nil); err != nil || string(got.Body) != body {
					t.Errorf("%s is not whole: %v", id, err)
				}
			}
		}
		before, pruned := f.Store.Health(t.Context()).Size, make(chan struct{})
		var meanwhile sync.WaitGroup
		meanwhile.Go(func() { fill(f, "meanwhile", 400, 100) })
		meanwhile.Go(func() {
			for {
				select {
				case <-pruned:
					return
				default:
					check(f)
				}
			}
		})
		prune(f)
		close(pruned)
		meanwhile.Wait()
		if after := f.Store.Health(t.Context()).Size; after > before/3 {
			t.Errorf("with bodies of %d bytes, the store went from %d to %d bytes", size, before, after)
		}
		check(f)
		crashed := fixtureAt(t, crashCopy(f))
		check(crashed)
		f.Equal("one that came meanwhile", len(crashed.Body("meanwhile399")), 100)
	}
}

func TestSpaceThatDiedBeforeARestartIsReclaimed(t *testing.T) {
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	fill(f, "evt", 100, 40_000)
	var seqs []uint64
	for _, e := range f.Find(dedup.Query{}) {
		seqs = append(seqs, e.Seq)
	}
	f.OK(f.Erase(t.Context(), seqs, time.Now()))
	f.Reopen()
	f.OK(f.Store.Reclaim(t.Context()))
	sizes, err := f.Store.(*Store).payloads.sizes()
	f.OK(err)
	f.Equal("payload files", len(sizes), 0)
	f.Reopen()
	fill(f, "next", 1, 10)
	f.Equal("the next body", len(f.Body("next0")), 10)
}

// A power cut loses what was written and not synced.
func TestJournalRestoresUnsyncedPayloads(t *testing.T) {
	f := fixtureAt(t, t.TempDir())
	fill(f, "synced", 1, journaledPayloadBytes)
	synced := f.Get("synced0").Vault.Extent.Length
	fill(f, "journaled", 20, 2000)
	dir := crashCopy(f)
	f.OK(os.Truncate(files(f, dir, "*.payloads")[0], synced))

	after := fixtureAt(t, dir)
	fill(after, "next", 20, 2000)
	for _, e := range f.Find(dedup.Query{}) {
		f.Equal(e.ID+" is whole", after.Body(e.ID) == f.Body(e.ID), true)
	}
}

func TestCompactsByItself(t *testing.T) {
	f := fixtureAt(t, t.TempDir())
	for i := range compactAt { // each close flushes a table
		fill(f, fmt.Sprint("evt", i, "_"), 10, 10)
		f.Reopen()
	}
	s := f.Store.(*Store)
	f.Equal("compacted", rig.Until(time.Minute, func() bool { return s.db.Levels()[0].NumTables == 0 }), true)
	f.Equal("events", len(f.Find(dedup.Query{})), 10*compactAt)
}
