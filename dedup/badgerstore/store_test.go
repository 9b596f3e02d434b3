package badgerstore

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

const day = 24 * time.Hour

func optionsAt(dir string) Options {
	return Options{Dir: dir, MinFreeDisk: func() int64 { return 0 }, Log: slog.New(slog.DiscardHandler)}
}

func opener(t *testing.T, o Options) func() dedup.Store {
	return func() dedup.Store {
		store, err := Open(t.Context(), o)
		rig.Require(t, err)
		return store
	}
}

func fixtureWith(t *testing.T, o Options) *storetest.Fixture {
	return storetest.NewFixture(t, storetest.Backend{New: func(t *testing.T) func() dedup.Store { return opener(t, o) }})
}

func fixtureAt(t *testing.T, dir string) *storetest.Fixture { return fixtureWith(t, optionsAt(dir)) }

func storeOf(f *storetest.Fixture) *Store { return f.Store.(*Store) }

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, storetest.Backend{New: func(t *testing.T) func() dedup.Store { return opener(t, optionsAt(t.TempDir())) }})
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

// answerAll leases up to limit deliveries, and settles them all at once.
func answerAll(f *storetest.Fixture, limit, status int, retryIn time.Duration) (ids []string) {
	for len(ids) < limit {
		leases := f.Take(min(200, limit-len(ids)), false)
		if len(leases) == 0 {
			break
		}
		var answering sync.WaitGroup
		for _, lease := range leases {
			answering.Go(func() { f.Answer(lease, status, retryIn) })
		}
		answering.Wait()
		ids = append(ids, storetest.Leased(leases)...)
	}
	return ids
}

// crashCopy returns a copy of an open store's directory, as kill -9 would leave it.
func crashCopy(f *storetest.Fixture) string {
	s := storeOf(f)
	s.writing.Lock()
	defer s.writing.Unlock()
	for { // until no flush or compaction crosses the copy
		dir, before := f.TempDir(), listing(f, s.Dir)
		if os.CopyFS(dir, os.DirFS(s.Dir)) == nil && fmt.Sprint(listing(f, s.Dir)) == fmt.Sprint(before) {
			return dir
		}
	}
}

// listing returns the paths of the files under dir.
func listing(f *storetest.Fixture, dir string) (paths []string) {
	f.OK(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// filesWith returns the files under dir that contain data.
func filesWith(f *storetest.Fixture, dir string, data []byte) (paths []string) {
	for _, path := range listing(f, dir) {
		if content, _ := os.ReadFile(path); bytes.Contains(content, data) {
			paths = append(paths, path)
		}
	}
	return paths
}

func damage(f *storetest.Fixture) string {
	return strings.Join(f.Store.Health(f.Context()).Damage, "\n")
}

// summaries says of each event what must outlast the index. Every payload must open.
func summaries(f *storetest.Fixture) map[string]string {
	f.Helper()
	all := summariesWithDamage(f)
	for id, summary := range all {
		if strings.HasSuffix(summary, unreadable) {
			f.Fatalf("the payload of %s cannot be opened", id)
		}
	}
	return all
}

const unreadable = " body unreadable"

// summariesWithDamage is summaries for a store in which a payload may be damaged.
func summariesWithDamage(f *storetest.Fixture) map[string]string {
	all := map[string]string{}
	f.OK(f.EachWithPayload(f.Context(), dedup.Query{}, func(e *dedup.Event, sealed []byte) error {
		summary := fmt.Sprint(e.Seq, e.Type, e.Envelope, e.Payload)
		for _, d := range e.Deliveries {
			summary += fmt.Sprint(" ", d.Destination, d.State, d.Reached, d.Replay)
		}
		message, err := f.Message(f.Context(), e, sealed)
		switch {
		case err == nil:
			summary += fmt.Sprint(" body ", checksum(nil, message.Body))
		case errors.Is(err, dedup.ErrDamaged):
			summary += unreadable
		case !errors.Is(err, dedup.ErrGone) || e.Payload == dedup.PayloadHeld:
			return err
		}
		all[e.ID] = summary
		return nil
	}))
	return all
}

// reopenWithoutIndex has the store rebuild its index from the log.
func reopenWithoutIndex(f *storetest.Fixture) {
	f.OK(f.Close())
	f.OK(os.RemoveAll(storeOf(f).path(indexDir)))
	f.Reopen()
}

// differences returns the ids that stand otherwise in got than in want.
func differences(got, want map[string]string) (ids []string) {
	for id, summary := range want {
		if got[id] != summary {
			ids = append(ids, id)
		}
	}
	for id := range got {
		if _, known := want[id]; !known {
			ids = append(ids, id)
		}
	}
	return ids
}

// fillMixed leaves events in every state, over several tables.
func fillMixed(f *storetest.Fixture, each int) {
	fill(f, "pruned", each, 300)
	answerAll(f, each, 204, 0)
	_, _, err := f.Prune(f.Context(), time.Hour, time.Now().Add(2*time.Hour))
	f.OK(err)
	f.Reopen()
	fill(f, "evt", 5*each, 300)
	answerAll(f, each, 204, 0)
	answerAll(f, each, 500, -1)
	f.Reopen()
	answerAll(f, each, 500, time.Hour)
	f.OK(f.Erase(f.Context(), []uint64{f.Get("evt0").Seq, f.Get(fmt.Sprint("evt", 5*each-1)).Seq}, time.Now()))
	f.OK(f.SetPaused(f.Context(), dedup.Queue{Endpoint: "default", Destination: "other"}, true, time.Now()))
}

func TestCrashLosesNothing(t *testing.T) {
	t.Parallel()
	f := fixtureAt(t, t.TempDir())
	fillMixed(f, 400)
	inFlight := f.Take(1, false)
	dir := crashCopy(f)

	after := fixtureAt(t, dir)
	f.Equal("damage", damage(after), "")
	f.Equal("events that differ", differences(summaries(after), summaries(f)), "[]")
	f.Equal("the one in flight goes again", storetest.Leased(after.Take(1, false)), storetest.Leased(inFlight))
	f.Equal("history", after.Get("evt900"), f.Get("evt900"))
}

func TestTheLogAloneHasEverything(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	fillMixed(f, 400)
	want := summaries(f)
	totals, err := f.Totals(t.Context())
	f.OK(err)
	f.OK(f.Close())
	f.OK(os.RemoveAll(filepath.Join(dir, indexDir)))

	f.Reopen()
	f.Equal("damage", damage(f), "")
	f.Equal("events that differ", differences(summaries(f), want), "[]")
	rebuilt, err := f.Totals(t.Context())
	f.OK(err)
	f.Equal("totals", rebuilt, totals)
	f.Equal("a copy of a delivered event", f.Add(storetest.Arrival("pruned7", "")), dedup.Done)
	f.Equal("by external id", len(f.Find(dedup.Query{Indexes: f.Indexes("customer of env_evt7")})), 1)
	pause, err := f.Pause(t.Context(), dedup.Queue{Endpoint: "default", Destination: "other"})
	f.OK(err)
	f.Equal("paused", pause.Paused(), true)
}

func TestErasureLeavesNoKeyInAnyFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	add := func(id string, size int) {
		a := storetest.Arrival(id, "victim")
		a.Message.Body = make([]byte, size)
		f.Add(a)
	}
	add("moved", 2<<20)
	f.OK(f.Store.Reclaim(t.Context(), dedup.At(time.Now().Add(day))))
	f.Reopen()
	fill(f, "bystander", 2000, 20_000)
	add("recent", 100)

	var (
		seqs    []uint64
		secrets [][]byte
	)
	for _, e := range f.Find(dedup.Query{Envelope: "victim"}) {
		seqs = append(seqs, e.Seq)
		secrets = append(secrets, e.Vault.Sealed[:32], e.Vault.Index, []byte("customer of victim"))
	}
	for _, secret := range secrets {
		f.Equal("in the log beforehand", len(filesWith(f, filepath.Join(dir, logDir), secret)) > 0, true)
	}
	var arriving sync.WaitGroup
	arriving.Go(func() { fill(f, "meanwhile", 500, 100) })
	f.OK(f.Erase(t.Context(), seqs, time.Now()))
	arriving.Wait()
	for _, secret := range secrets {
		f.Equal("files that still hold it", filesWith(f, dir, secret), "[]")
	}
	f.Reopen()
	f.Equal("events", len(f.Find(dedup.Query{})), 2502)
	f.Equal("a bystander's body", len(f.Body("bystander7")), 20_000)
	f.Equal("damage", damage(f), "")
}

func TestADisplacedDirectoryTakesNoMoreEvents(t *testing.T) {
	t.Parallel()
	for name, displace := range map[string]func(dir string) error{
		"deleted": os.RemoveAll,
		"replaced": func(dir string) error {
			return errors.Join(os.Rename(dir, dir+".old"), os.CopyFS(dir, os.DirFS(dir+".old")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "store")
			f := fixtureAt(t, dir)
			f.Add(storetest.Arrival("before", ""))
			f.OK(displace(dir))
			_, err := f.Accept(t.Context(), storetest.Arrival("after", ""), nil)
			f.Equal("refused", err != nil, true)
			f.Equal("broken", f.Health(t.Context()).Broken, true)
			f.Reopen()
			f.Equal("reported", strings.Contains(damage(f), "deleted or replaced"), true)
			f.Equal("a new event", f.Add(storetest.Arrival("after", "")), dedup.Scheduled)
		})
	}
}

func TestOpenRefuses(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	_, err := Open(t.Context(), optionsAt(dir))
	f.Equal("a second opening", errors.Is(err, errInUse), true)
	f.OK(f.Close())
	f.OK(os.WriteFile(filepath.Join(dir, "FORMAT-4"), nil, 0o600))
	_, err = Open(t.Context(), optionsAt(dir))
	f.Equal("a newer format", strings.Contains(fmt.Sprint(err), "use a newer build"), true)
}

func TestABacklogLongerThanAWindowDrainsInOrder(t *testing.T) {
	t.Parallel()
	f := fixtureAt(t, t.TempDir())
	f.Take(1, false) // so that commits fill the window
	fill(f, "evt", 3*windowKeys, 10)
	failing := answerAll(f, 2*windowKeys, 500, 0)
	ids := answerAll(f, 9*windowKeys, 204, 0)
	f.Equal("deliveries", len(ids), 3*windowKeys)
	f.Equal("the untried ones first", slices.Contains(failing, ids[0]), false)
	f.Equal("left", len(f.Find(dedup.Query{Unfinished: true})), 0)
}
