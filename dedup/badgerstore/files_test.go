package badgerstore

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// threeSegments returns a store with five waiting events in each, and their paths.
func threeSegments(t *testing.T) (f *storetest.Fixture, dir string, paths []string) {
	t.Parallel()
	dir = t.TempDir()
	f = fixtureAt(t, dir)
	s := storeOf(f)
	for i := range 3 {
		if i > 0 {
			f.OK(s.withWriter(s.roll))
		}
		fill(f, fmt.Sprint("evt", i, "_"), 5, 300)
		paths = append(paths, s.path(logDir, s.log.Last().Name()))
	}
	return f, dir, paths
}

func reported(f *storetest.Fixture, words string) bool {
	return rig.Until(time.Minute, func() bool { return strings.Contains(damage(f), words) })
}

func TestSegmentsDeletedWhileServingAreSaved(t *testing.T) {
	t.Parallel()
	for name, deleted := range map[string][]int{"an old one": {1}, "all": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) { testDeletedSegments(t, deleted) })
	}
}

func testDeletedSegments(t *testing.T, deleted []int) {
	f, _, paths := threeSegments(t)
	for _, i := range deleted {
		f.OK(os.Remove(paths[i]))
	}
	f.Equal("a new event is taken", rig.Until(time.Minute, func() bool {
		_, err := f.Accept(t.Context(), storetest.Arrival("after", ""), nil)
		return err == nil
	}), true)
	f.Equal("reported", reported(f, "another program deleted"), true)
	f.Equal("written again", rig.Until(time.Minute, func() bool { return int(storeOf(f).log.Segments()[0].Number) > slices.Max(deleted)+1 }), true)
	want := summaries(f)
	f.Equal("a body", len(f.Body("evt1_0")), 300)
	f.Equal("events", len(want), 16)

	reopenWithoutIndex(f)
	f.Equal("events that differ", differences(summaries(f), want), "[]")
	f.Equal("a loss is claimed", strings.Contains(damage(f), "missing"), false)
}

func TestASegmentCutWhileServingIsReported(t *testing.T) {
	f, _, paths := threeSegments(t)
	f.OK(os.Truncate(paths[2], 0))
	f.Add(storetest.Arrival("after", "")) // which makes the file as long as it was
	f.Equal("reported", reported(f, "missing"), true)
	f.Reopen()
	f.Equal("the later event", f.Body("after"), string(storetest.Arrival("after", "").Message.Body))
}

func TestARebuildKeepsWhatIsBeforeACut(t *testing.T) {
	f, _, paths := threeSegments(t)
	s := storeOf(f)
	f.OK(os.Truncate(paths[0], s.log.Segments()[0].Size-10))
	_ = s.noteError(indexError("in doubt")) // it returns its argument
	f.Equal("rebuilt", rig.Until(time.Minute, func() bool { return s.unavailable() == nil }), true)
	f.Equal("events", len(f.Find(dedup.Query{})), 15)
}

func TestALossWhileStoppedIsReportedUntilDismissed(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(path string) error{
		"emptied":    func(path string) error { return os.Truncate(path, 0) },
		"deleted":    os.Remove,
		"all of log": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			f, dir, paths := threeSegments(t)
			f.OK(f.Close())
			f.OK(spoil(paths[1]))
			f.OK(os.RemoveAll(filepath.Join(dir, indexDir)))
			f.Reopen()
			f.Equal("reported", strings.Contains(damage(f), "missing"), true)

			f.OK(f.Store.Reclaim(t.Context(), 0))
			f.OK(os.Remove(filepath.Join(dir, damageFile)))
			f.Reopen()
			f.Equal("once dismissed", damage(f), "")
		})
	}
}

func TestAnIndexOlderThanTheLogIsNotBelieved(t *testing.T) {
	f, dir, _ := threeSegments(t)
	old := compactCopy(f)
	answerAll(f, 15, 204, 0)
	_, forgotten, err := f.Prune(t.Context(), time.Hour, time.Now().AddDate(1, 0, 0))
	f.OK(err)
	f.Equal("forgotten", forgotten, 15)
	f.OK(f.Store.Reclaim(t.Context(), dedup.At(time.Now().Add(day))))
	f.Reopen()
	f.Equal("damage with its own index", damage(f), "")

	f.OK(f.Close())
	f.OK(os.RemoveAll(filepath.Join(dir, indexDir)))
	f.OK(os.Rename(filepath.Join(old, indexDir), filepath.Join(dir, indexDir)))
	f.Reopen()
	f.Equal("events that came back", len(f.Find(dedup.Query{})), 0)
}

func TestAFindingThatCannotBeSavedIsStillShown(t *testing.T) {
	t.Parallel()
	obstacle := filepath.Join(t.TempDir(), "store")
	rig.Require(t, os.WriteFile(obstacle, nil, 0o600))
	d := &damageLog{path: filepath.Join(obstacle, damageFile), log: slog.New(slog.DiscardHandler)}
	d.report(lostEvents)
	if shown := d.list(); len(shown) != 1 {
		t.Fatalf("shown %q", shown)
	}
	rig.Require(t, os.Remove(obstacle))
	d.list()
	if saved := (&damageLog{path: d.path}).list(); len(saved) != 1 {
		t.Fatalf("saved %q", saved)
	}
}

// hangingDisk blocks every sync while hang is locked.
type hangingDisk struct {
	seglog.OS
	hang *sync.RWMutex
}

type hangingFile struct {
	seglog.File
	hang *sync.RWMutex
}

func (d hangingDisk) Open(path string) (seglog.File, error) {
	file, err := d.OS.Open(path)
	return hangingFile{file, d.hang}, err
}

func (f hangingFile) Sync() error {
	f.hang.RLock()
	defer f.hang.RUnlock()
	return f.File.Sync()
}

func TestADiskThatHangsIsReported(t *testing.T) {
	t.Parallel()
	o, hang := optionsAt(t.TempDir()), new(sync.RWMutex)
	o.disk = hangingDisk{hang: hang}
	f, m := fixtureWith(t, o), monitor.New(o.Log)
	hang.Lock()
	resume := sync.OnceFunc(hang.Unlock)
	defer resume()
	m.Extend(monitor.Unstored, "default", "", "")
	saved := make(chan error, 1)
	go func() { saved <- m.Save(t.Context(), f.Ledger, true) }()

	since := &storeOf(f).writingSince
	f.Equal("writing", rig.Until(time.Minute, func() bool { return since.Load() != nil }), true)
	since.Store(new(since.Load().Add(-stallTime))) // in place of waiting that long
	f.Equal("refusing", f.Health(t.Context()).Refusing != nil, true)
	_, err := f.Accept(t.Context(), storetest.Arrival("meanwhile", ""), nil)
	f.Equal("an event is refused at once", strings.Contains(fmt.Sprint(err), "check the disk"), true)
	f.Equal("the status does not wait for it", m.Load(t.Context(), f.Ledger) != nil, true)

	resume()
	f.OK(<-saved)
	f.Equal("a new event", f.Add(storetest.Arrival("after", "")), dedup.Scheduled)
}
