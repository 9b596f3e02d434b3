package badgerstore

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4/table"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
)

// layered returns a store of 1,200 events: in two tables, a memtable and the journal.
func layered(t *testing.T) (*storetest.Fixture, *Store) {
	f := fixtureAt(t, t.TempDir())
	for i := range 4 {
		switch fill(f, fmt.Sprint("evt", i, "_"), 300, 10); i {
		case 0, 1:
			f.Reopen()
		case 2:
			f.OK(f.Store.(*Store).flush())
		}
	}
	return f, f.Store.(*Store)
}

// blockTable keeps Badger from creating its nth next table, until unblock is called.
func blockTable(f *storetest.Fixture, s *Store, nth uint64) (unblock func()) {
	var last uint64
	for _, t := range s.db.Tables() {
		last = max(last, t.ID)
	}
	name := table.NewFilename(last+nth, s.dir.path)
	f.OK(os.Mkdir(name, 0o700))
	return func() { f.OK(os.Remove(name)) }
}

func expectWhole(f *storetest.Fixture, erased int) {
	held := f.Find(dedup.Query{Class: func(c *dedup.Class) bool { return c.Payload == dedup.PayloadHeld }})
	f.Equal("events with a payload", len(held), 1200-erased)
	for _, e := range held {
		f.Equal("a body", len(f.Body(e.ID)), 10)
	}
	f.Equal("damage", damage(f), "")
}

func TestCompactionThatLosesATableIsTakenBack(t *testing.T) {
	f, s := layered(t)
	unblock := blockTable(f, s, 1)
	s.upkeep.Lock()
	f.Equal("it fails", s.compact() != nil, true)
	s.upkeep.Unlock()
	unblock()
	f.Equal("the store must reopen", s.Health(t.Context()).Broken, true)
	s.mu.Lock()
	clear(s.recent[:])
	s.mu.Unlock()
	expectWhole(f, 0)
	f.Reopen()
	expectWhole(f, 0)
}

func TestErasureThatFailsIsFinishedAndHarmsNoOther(t *testing.T) {
	for name, nth := range map[string]uint64{"the memtable's flush": 1, "the compaction": 2} {
		t.Run(name, func(t *testing.T) {
			f, s := layered(t)
			victim, unblock := f.Find(dedup.Query{Limit: 1})[0], blockTable(f, s, nth)
			f.Equal("it fails", f.Erase(t.Context(), []uint64{victim.Seq}, time.Now()) != nil, true)
			unblock()
			f.Equal("it fails again", s.Purge(t.Context()) != nil, true)
			f.Reopen()
			f.OK(f.Store.Purge(t.Context()))
			f.Equal("files that hold its key", holders(f, s.dir.path, victim.Vault.Sealed[:32]), "[]")
			expectWhole(f, 1)
		})
	}
}

func TestCrashBeforeARewriteIsConfirmed(t *testing.T) {
	f, s := layered(t)
	crashed, dummy := t.TempDir(), [][]byte{{tableMeta, 0}}
	f.OK(s.write(func(w *writer) { w.set(dummy[0], nil) }, func() {}))
	s.upkeep.Lock()
	s.writing.Lock()
	f.OK(s.rewrite(0, dummy, func() error {
		f.OK(s.drop(dummy))
		return os.CopyFS(crashed, os.DirFS(s.dir.path))
	}))
	s.writing.Unlock()
	s.upkeep.Unlock()
	files(f, crashed, undoFile)
	expectWhole(fixtureAt(t, crashed), 0)
	expectWhole(f, 0)
}

func TestCompactionWaitsForRoom(t *testing.T) {
	f, s := layered(t)
	s.upkeep.Lock()
	s.dir.free.Store(&freeReading{bytes: floorBytes + 1, at: time.Now().Add(time.Hour)}) // a reading that stays fresh
	f.Equal("it starts", s.compact() == nil, false)
	f.Equal("the store must reopen", s.Health(t.Context()).Broken, false)
	s.dir.free.Store(nil)
	f.OK(s.compact())
	s.upkeep.Unlock()
	expectWhole(f, 0)
}
