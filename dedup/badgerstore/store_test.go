package badgerstore

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func openDir(dir string) (*Store, error) {
	return Open(Options{Dir: dir, MinFreeDisk: func() int64 { return 0 }, Log: slog.New(slog.DiscardHandler)})
}

func opener(t *testing.T, dir string) func() dedup.Store {
	return func() dedup.Store {
		store, err := openDir(dir)
		rig.Require(t, err)
		return store
	}
}

func fixtureAt(t *testing.T, dir string) *storetest.Fixture {
	return storetest.NewFixture(t, storetest.Backend{New: func(t *testing.T) func() dedup.Store { return opener(t, dir) }})
}

func TestConformance(t *testing.T) {
	storetest.Run(t, storetest.Backend{New: func(t *testing.T) func() dedup.Store { return opener(t, t.TempDir()) }})
}

// fill adds events of size random bytes, with the ids prefix0, prefix1 and so on.
func fill(f *storetest.Fixture, prefix string, events, size int) {
	var adding sync.WaitGroup
	for i := range events {
		adding.Go(func() {
			a := storetest.Arrival(fmt.Sprint(prefix, i), fmt.Sprint("env_", prefix, i))
			a.Message.Body = make([]byte, size)
			_, _ = rand.Read(a.Message.Body)
			if _, err := f.Accept(f.Context(), a, []string{storetest.App.Destination}); err != nil {
				f.Error(err)
			}
		})
		if i%200 == 199 {
			adding.Wait()
		}
	}
	adding.Wait()
}

// crashCopy returns a copy of an open store's directory, as kill -9 would leave it.
func crashCopy(f *storetest.Fixture) string {
	s, dir := f.Store.(*Store), f.TempDir()
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	s.journaling.Lock()
	defer s.journaling.Unlock()
	f.OK(s.awaitFrozen())
	f.OK(os.CopyFS(dir, os.DirFS(s.dir.path)))
	return dir
}

func files(f *storetest.Fixture, dir, pattern string) []string {
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(names) == 0 {
		f.Fatalf("no %s in %s: %v", pattern, dir, err)
	}
	return names
}

// holders returns the names of the files in dir that contain data.
func holders(f *storetest.Fixture, dir string, data []byte) (names []string) {
	for _, name := range files(f, dir, "*") {
		if content, _ := os.ReadFile(name); bytes.Contains(content, data) {
			names = append(names, name)
		}
	}
	return names
}

func flipWithin(f *storetest.Fixture, dir string, data []byte) {
	names := holders(f, dir, data)
	f.Equal("files to damage", len(names), 1)
	content, err := os.ReadFile(names[0])
	f.OK(err)
	content[bytes.Index(content, data)+len(data)/2] ^= 1
	f.OK(os.WriteFile(names[0], content, 0o600))
}

func damage(f *storetest.Fixture) string {
	return strings.Join(f.Store.Health(f.Context()).Damage, "\n")
}

func TestCrashLosesNothing(t *testing.T) {
	f := fixtureAt(t, t.TempDir())
	fill(f, "evt", 9000, 2000) // over two generations, with a part of the last only in the journal
	leases := f.Take(3, false)
	f.Answer(leases[0], 204, 0)
	f.Equal("noted", f.NoteSuccess(leases[1], dedup.Attempt{At: dedup.At(time.Now()), Status: 204}), true)
	dir := crashCopy(f)
	for _, empty := range []string{"09999.mem", "009999.vlog"} { // as a crash while creating them leaves
		f.OK(os.WriteFile(filepath.Join(dir, empty), nil, 0o600))
	}

	after := fixtureAt(t, dir)
	f.Equal("damage", damage(after), "")
	f.Equal("events", len(after.Find(dedup.Query{})), 9000)
	for _, id := range []string{"evt0", "evt1234", "evt8999"} {
		f.Equal("the same body", after.Body(id) == f.Body(id), true)
	}
	f.Equal("a success that was only noted", after.Get(leases[1].Event.ID).State(), dedup.Delivered)
	f.Equal("the one in flight goes again", storetest.Leased(after.Take(1, false)), []string{leases[2].Event.ID})
}

func TestKnowsEveryIDAsItsTableGrows(t *testing.T) {
	f := fixtureAt(t, t.TempDir())
	s := f.Store.(*Store)
	fill(f, "early", 1000, 0)
	s.mu.Lock()
	s.catalog.hints.used = 3*len(s.catalog.hints.slots)/4 - 100
	slots := len(s.catalog.hints.slots)
	s.mu.Unlock()
	fill(f, "late", 1000, 0)
	f.Equal("grown", len(s.catalog.hints.slots) > slots, true)
	for range 2 {
		fill(f, "early", 1000, 0)
		fill(f, "late", 1000, 0)
		f.Equal("events", len(f.Find(dedup.Query{})), 2000)
		f.Reopen()
	}
}

func TestNamesWithOneHashAreKeptApart(t *testing.T) {
	var one, other string
	for seen := map[uint32]string{}; one == ""; {
		other = fmt.Sprint("name", len(seen))
		one, seen[hashOf(other)] = seen[hashOf(other)], other
	}
	f := fixtureAt(t, t.TempDir())
	f.Add(storetest.Arrival(one, one))
	f.Add(storetest.Arrival(other, other))
	for _, name := range []string{one, other} {
		for _, query := range []dedup.Query{{IDs: []string{name}}, {Envelope: name}} {
			found := f.Find(query)
			f.Equal("events found", len(found), 1)
			f.Equal("the event found", found[0].ID, name)
		}
	}
	f.Equal("neither waits for the other", storetest.Leased(f.Take(2, true)), []string{one, other})
}

func TestErasureLeavesNoKeyInAnyFile(t *testing.T) {
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	add := func(id string, size int) {
		a := storetest.Arrival(id, "victim")
		a.Message.Body = make([]byte, size)
		f.Add(a)
	}
	add("in a table", 2<<20)
	add("too large for the tree", 100)
	f.OK(f.Store.Apply(t.Context(), &dedup.Change{Seq: 2, Edit: func(e *dedup.Event) *dedup.Event {
		e.Deliveries[0].Attempts = []dedup.Attempt{{Response: make([]byte, valueThreshold)}}
		return e
	}}))
	f.Reopen()
	add("in a memtable", 100)
	fill(f, "bystander", 5000, 2000)
	add("in the journal", 100)

	var (
		seqs    []uint64
		secrets [][]byte
	)
	for _, e := range f.Find(dedup.Query{Envelope: "victim"}) {
		seqs, secrets = append(seqs, e.Seq), append(secrets, e.Vault.Sealed[:32], e.Vault.Index, []byte("customer of victim"))
	}
	for _, secret := range secrets {
		f.Equal("on disk beforehand", len(holders(f, dir, secret)) > 0, true)
	}
	var arriving sync.WaitGroup
	arriving.Go(func() { fill(f, "meanwhile", 500, 100) })
	f.OK(f.Erase(t.Context(), seqs, time.Now()))
	for _, secret := range secrets {
		f.Equal("files that still hold it", holders(f, dir, secret), "[]")
	}
	arriving.Wait()
	f.Reopen()
	f.Equal("events", len(f.Find(dedup.Query{})), 5504)
	f.Equal("a bystander's body", len(f.Body("bystander7")), 2000)
}

func TestTruncatedLogsAreReported(t *testing.T) {
	f := fixtureAt(t, t.TempDir())
	fill(f, "evt", 9000, 2000)
	for _, pattern := range []string{"JOURNAL-*", "*.mem"} {
		dir := crashCopy(f)
		for _, name := range files(f, dir, pattern) {
			f.OK(os.Truncate(name, 5000))
		}
		after := fixtureAt(t, dir)
		after.Reopen()
		f.Equal("reported, even after a restart, for "+pattern, strings.Contains(damage(after), "missing"), true)
		after.Add(storetest.Arrival("next", ""))
		f.Equal("next seq", after.Get("next").Seq, 9001)
	}
}

func TestDamagedPayloadIsNeverReturnedAndHeals(t *testing.T) {
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	fill(f, "evt", 3, 5000)
	payloads, err := f.Store.Payloads(t.Context(), f.Get("evt1").Seq)
	f.OK(err)
	f.OK(f.Store.Close())
	flipWithin(f, dir, payloads[0])
	f.Reopen()

	for _, lease := range f.Take(3, false) {
		_, err := f.Message(t.Context(), lease.Event, lease.Payload)
		f.Equal(lease.Event.ID+" is damaged", errors.Is(err, dedup.ErrDamaged), lease.Event.ID == "evt1")
		f.OK(f.Settle(t.Context(), lease, dedup.Result{Attempt: dedup.Attempt{Error: "test"}}, nil, err != nil))
	}
	f.Add(storetest.Arrival("evt1", "env"))
	f.Equal("body after the sender's next copy", f.Body("evt1"), string(storetest.Arrival("evt1", "").Message.Body))
}

// loseRecord leaves a store with one waiting event, whose record is gone, and leases it.
func loseRecord(f *storetest.Fixture) dedup.Lease {
	fill(f, "evt", 1, 10)
	f.OK(f.Store.(*Store).flush())
	f.OK(f.Store.(*Store).write(func(w *writer) { w.delete(numberKey(tableVault, 1)) }, func() {}))
	f.Reopen()
	return f.Take(1, false)[0]
}

func TestCopyThatHealsAnEventOutlivesItsFailedAttempt(t *testing.T) {
	f := fixtureAt(t, t.TempDir())
	lease, healing := loseRecord(f), storetest.Arrival("evt0", "env")
	f.Add(healing)
	f.OK(f.Settle(t.Context(), lease, dedup.Result{Attempt: dedup.Attempt{Error: "damaged"}}, nil, true))
	f.Equal("body", f.Body("evt0"), string(healing.Message.Body))
	f.Equal("it goes again", storetest.Leased(f.Take(1, false)), "[evt0]")
}

func TestChangesByKeyAndBySeqMeetInOneBatch(t *testing.T) {
	f := fixtureAt(t, t.TempDir())
	loseRecord(f)
	count := func(e *dedup.Event) *dedup.Event {
		e.Duplicates++
		return e
	}
	key := dedup.Key{Endpoint: storetest.App.Endpoint, ID: "evt0"}
	f.OK(f.Store.Apply(t.Context(), &dedup.Change{Seq: 1, Edit: count}, &dedup.Change{Key: key, Edit: count}, &dedup.Change{Seq: 1, Edit: count}))
	f.Equal("changes made", f.Find(dedup.Query{})[0].Duplicates, 3)
}

func TestDamagedTableIsSalvaged(t *testing.T) {
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	fill(f, "evt", 500, 100)
	record := f.Get("evt250").Vault.Sealed
	f.OK(f.Store.Close())
	flipWithin(f, dir, record)
	f.Reopen()

	_, err := f.Accept(t.Context(), storetest.Arrival("new", ""), nil)
	f.Equal("new events are refused", errors.Is(err, dedup.ErrDamaged), true)
	var backup bytes.Buffer
	f.OK(f.Backup(t.Context(), &backup))
	f.Equal("reported", strings.Contains(damage(f), "unreadable"), true)
	info, err := fixtureAt(t, t.TempDir()).Restore(t.Context(), bytes.NewReader(backup.Bytes()))
	f.OK(err)
	f.Equal("salvaged", []int{info.Events, info.Damaged}, "[500 1]")
}

func TestOpenFailsWithoutPanicking(t *testing.T) {
	for want, spoil := range map[string]func(f *storetest.Fixture, dir string){
		"cannot be read": func(f *storetest.Fixture, dir string) { f.OK(os.Truncate(files(f, dir, "*.sst")[0], 3000)) },
		"MANIFEST":       func(f *storetest.Fixture, dir string) { f.OK(os.Remove(filepath.Join(dir, "MANIFEST"))) },
		"before the first release": func(f *storetest.Fixture, dir string) {
			f.OK(os.WriteFile(filepath.Join(dir, "JOURNAL-0"), nil, 0o600))
		},
		"another process": func(f *storetest.Fixture, _ string) { f.Reopen() },
		"format version 3": func(f *storetest.Fixture, _ string) {
			f.Reopen()
			f.OK(f.Store.(*Store).write(func(w *writer) { w.set(formatKey, dedup.Encode(new(uint64(3)))) }, func() {}))
			f.OK(f.Store.Close())
		},
	} {
		dir := t.TempDir()
		f := fixtureAt(t, dir)
		fill(f, "evt", 100, 100)
		f.OK(f.Store.Close())
		spoil(f, dir)
		if _, err := openDir(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestDamagedCatalogIsRebuilt(t *testing.T) {
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	fill(f, "evt", 100, 10)
	f.Answer(f.Take(1, false)[0], 204, 0)
	s := f.Store.(*Store)
	f.OK(s.flush())
	f.OK(s.write(func(w *writer) { w.set(numberKey(tableBlock, 0), []byte("damaged")) }, func() {}))
	for waiting := 99; waiting > 96; waiting-- {
		f.Reopen()
		leases := f.Take(200, false)
		f.Equal("waiting", len(leases), waiting)
		f.Answer(leases[0], 204, 0)
	}
}

func TestReopensAfterAFullDiskKeptItFromClosing(t *testing.T) {
	f := fixtureAt(t, t.TempDir())
	fill(f, "evt", 10, 10)
	f.Store.(*Store).dir.free.Store(&freeReading{at: time.Now().Add(time.Hour)}) // a reading of nothing free, which stays fresh
	f.Equal("closed", f.Store.Close() == nil, false)
	f.Equal("events", len(f.Node().Find(dedup.Query{})), 10)
}

// Wherever a bit of a table flips, the store either does not open or drains what it can.
func TestAnyFlippedBitStillDrains(t *testing.T) {
	origin := t.TempDir()
	f := fixtureAt(t, origin)
	fill(f, "evt", 40, 1500)
	f.OK(f.Store.Close())
	random := mathrand.New(mathrand.NewPCG(1, 1))
	for range 60 {
		t.Run("", func(t *testing.T) {
			dir := t.TempDir()
			rig.Require(t, os.CopyFS(dir, os.DirFS(origin)))
			name := files(f, dir, "*.sst")[0]
			content, _ := os.ReadFile(name)
			content[random.IntN(len(content))] ^= 1 << random.IntN(8)
			rig.Require(t, os.WriteFile(name, content, 0o600))
			store, err := openDir(dir)
			if err != nil {
				return
			}
			damaged := storetest.NewFixture(t, storetest.Backend{New: func(*testing.T) func() dedup.Store { return func() dedup.Store { return store } }})
			for leases := damaged.Take(50, false); len(leases) > 0; leases = damaged.Take(50, false) {
				for _, lease := range leases {
					if _, err := damaged.Message(t.Context(), lease.Event, lease.Payload); err != nil && !errors.Is(err, dedup.ErrDamaged) {
						t.Fatal(err)
					}
					damaged.Answer(lease, 204, 0)
				}
			}
			damaged.Equal("left waiting", len(damaged.Find(dedup.Query{Class: storetest.App.Waiting})), 0)
			damaged.OK(damaged.Backup(t.Context(), io.Discard))
		})
	}
}
