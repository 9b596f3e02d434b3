package badgerstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4/table"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// compactCopy leaves out the zeros that end Badger's open logs, so that it is quick to copy again.
func compactCopy(f *storetest.Fixture) string {
	dir := crashCopy(f)
	for _, path := range listing(f, filepath.Join(dir, indexDir)) {
		content, err := os.ReadFile(path)
		f.OK(err)
		if len(content) >= 1<<20 {
			f.OK(os.Truncate(path, int64(len(bytes.TrimRight(content, "\x00"))+64)))
		}
	}
	return dir
}

func TestAFlippedBitCostsOneEventAtMost(t *testing.T) {
	t.Parallel()
	f := fixtureAt(t, t.TempDir())
	fillMixed(f, 8)
	want, origin := summaries(f), compactCopy(f)
	random, losses := rand.New(rand.NewPCG(1, 1)), 0
	for _, path := range listing(f, origin) {
		content, err := os.ReadFile(path)
		f.OK(err)
		name, written, flips := path[len(origin):], len(bytes.TrimRight(content, "\x00")), 6
		if strings.HasSuffix(name, ".log") {
			flips = 40
		}
		for flip := range min(flips, written) {
			dir, at := t.TempDir(), random.IntN(written)
			if flip%3 == 0 {
				at = written - 1 - random.IntN(min(written, 100)) // where a table has its index
			}
			f.OK(os.CopyFS(dir, os.DirFS(origin)))
			flipped := bytes.Clone(content)
			flipped[at] ^= 1 << random.IntN(8)
			f.OK(os.WriteFile(dir+name, flipped, 0o600))
			if !strings.Contains(name, indexDir) && flip%2 == 0 {
				f.OK(os.RemoveAll(filepath.Join(dir, indexDir)))
			}

			after, what := fixtureAt(t, dir), fmt.Sprint(name, " at ", at)
			got := summariesWithDamage(after)
			changed := differences(got, want)
			f.Equal(what+": events harmed beyond one", changed[min(1, len(changed)):], "[]")
			if len(changed) > 0 {
				losses++
				_, body, held := strings.Cut(got[changed[0]], " body ")
				if held && !strings.HasSuffix(got[changed[0]], unreadable) && !strings.HasSuffix(want[changed[0]], body) {
					t.Fatalf("%s: %s opens with another body", what, changed[0])
				}
				f.Equal(what+": it is in the log", strings.HasSuffix(name, ".log"), true)
				f.Equal(what+": reported", rig.Until(time.Minute, func() bool { return damage(after) != "" }), true)
			}
			f.Equal(what+": a new event", after.Add(storetest.Arrival("new", "")), dedup.Scheduled)
			f.OK(after.Close())
		}
	}
	f.Equal("some flips cost an event", losses > 5, true)
}

func TestStrayAndEmptyFilesDoNoHarm(t *testing.T) {
	t.Parallel()
	f := fixtureAt(t, t.TempDir())
	fillMixed(f, 8)
	want := summaries(f)
	for name, content := range map[string]string{"._000001.vlog": "junk", "09999.mem": "", "009999.vlog": "", "KEYREGISTRY": "junk", "MANIFEST": "", "._00000001-1.log": "junk"} {
		dir := compactCopy(f)
		folders, _ := filepath.Glob(filepath.Join(dir, indexDir, "*"))
		for _, folder := range append(folders, filepath.Join(dir, logDir)) {
			f.OK(os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
		}
		f.Equal("events that differ with "+name, differences(summaries(fixtureAt(t, dir)), want), "[]")
	}
}

func TestMissingLogIsReported(t *testing.T) {
	f, _, _ := threeSegments(t)
	for name, spoil := range map[string]func(segments []string) error{
		"the first segment": func(segments []string) error { return os.Remove(segments[0]) },
		"a middle segment":  func(segments []string) error { return os.Remove(segments[1]) },
		"the last's end":    func(segments []string) error { return os.Truncate(segments[2], 1000) },
		"all of it":         func(segments []string) error { return os.RemoveAll(filepath.Dir(segments[0])) },
	} {
		dir := compactCopy(f)
		segments, _ := filepath.Glob(filepath.Join(dir, logDir, "*.log"))
		f.OK(spoil(segments))
		after := fixtureAt(t, dir)
		after.Reopen()
		f.Equal(name+" is reported, even after a restart", strings.Contains(damage(after), "missing"), true)
		after.Add(storetest.Arrival("next", ""))
		f.Equal("the next seq", after.Get("next").Seq, 16)

		// The index still knows the events, and reclaiming must not take that away.
		f.OK(after.Store.Reclaim(t.Context(), dedup.At(time.Now().Add(day))))
		reopenWithoutIndex(after)
		f.Equal("events known without "+name, len(after.Find(dedup.Query{})), 16)
	}
}

func TestDamagedPayloadIsNeverReturnedAndHeals(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := fixtureAt(t, dir)
	fill(f, "evt", 3, 5000)
	payloads, err := f.Store.Payloads(t.Context(), f.Get("evt1").Seq)
	f.OK(err)
	path := filesWith(f, dir, payloads[0])[0]
	content, err := os.ReadFile(path)
	f.OK(err)
	content[bytes.Index(content, payloads[0])+2500] ^= 1
	f.OK(os.WriteFile(path, content, 0o600))

	for _, lease := range f.Take(3, false) {
		_, err := f.Message(t.Context(), lease.Event, lease.Payload)
		f.Equal(lease.Event.ID+" is damaged", errors.Is(err, dedup.ErrDamaged), lease.Event.ID == "evt1")
		f.OK(f.Record(lease, dedup.Result{Attempt: dedup.Attempt{Error: "test"}, Damaged: err != nil}))
	}
	f.Add(storetest.Arrival("evt1", "env"))
	f.Equal("body after the sender's next copy", f.Body("evt1"), string(storetest.Arrival("evt1", "").Message.Body))
}

func TestAPayloadThatIsCutShortFailsItsDelivery(t *testing.T) {
	t.Parallel()
	f := fixtureAt(t, t.TempDir())
	fill(f, "evt", 1, 5000)
	last := storeOf(f).log.Last()
	f.OK(os.Truncate(storeOf(f).path(logDir, last.Name()), last.Size-100))

	lease := f.Take(1, false)[0]
	_, err := f.Message(t.Context(), lease.Event, lease.Payload)
	f.Equal("it is damaged", errors.Is(err, dedup.ErrDamaged), true)
	f.OK(f.Record(lease, dedup.Result{Attempt: dedup.Attempt{Error: "test"}, Damaged: true}))
	f.Equal("its state", f.Get("evt0").State(), dedup.Failed)
}

// When a compaction cannot create a table, Badger deletes its inputs and reports success.
func TestTablesThatBadgerLosesAreMadeAgain(t *testing.T) {
	t.Parallel()
	for _, reclaims := range []bool{true, false} {
		f := fixtureAt(t, t.TempDir())
		fillMixed(f, 100)
		f.Reopen()
		want, inFlight, s := summaries(f), f.Take(1, false), storeOf(f)

		db, newest := s.index.db, s.index.newestTable()[0]
		for next := range uint64(20) { // the first is for the memtable
			f.OK(os.Mkdir(table.NewFilename(newest+2+next, db.Opts().Dir), 0o700))
		}
		s.maintenance.Lock()                     // so that no audit comes first
		err := db.DropPrefix([]byte{tableState}) // which compacts now, however few the tables are
		tables := len(db.Tables())
		s.maintenance.Unlock()
		f.OK(err)
		f.Equal("tables that the bug left", tables, 0)

		if reclaims {
			f.Equal("reclaiming on its word fails", f.Store.Reclaim(t.Context(), dedup.At(time.Now().Add(day))) != nil, true)
		}
		rebuilt := func() bool {
			return strings.Contains(damage(f), "rebuilt from the log") && f.Health(t.Context()).Refusing == nil
		}
		f.Equal("rebuilt and reported", rig.Until(time.Minute, rebuilt), true)
		f.Equal("events that differ", differences(summaries(f), want), "[]")
		f.Equal("the lease is still good", f.Take(1, false)[0].Event.ID != inFlight[0].Event.ID, true)
		f.Answer(inFlight[0], 204, 0)
		f.Equal("its event", f.Get(inFlight[0].Event.ID).State(), dedup.Delivered)
	}
}
