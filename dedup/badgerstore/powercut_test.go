package badgerstore

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
)

const sectorBytes = 512

// volatileDisk knows what of the log has been synced.
type volatileDisk struct {
	seglog.OS
	mu sync.Mutex
	// files are by name, with those that were removed since the directory's last sync.
	files map[string]*volatileFile
	// beforeSync is called as each sync begins, when most is at stake.
	beforeSync func()
}

type volatileFile struct {
	seglog.File
	disk            *volatileDisk
	written, synced []byte
	named, removed  bool
}

func (d *volatileDisk) Open(path string) (seglog.File, error) {
	file, err := d.OS.Open(path)
	d.mu.Lock()
	defer d.mu.Unlock()
	f := &volatileFile{File: file, disk: d}
	d.files[filepath.Base(path)] = f
	return f, err
}

func (d *volatileDisk) Remove(path string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.files[filepath.Base(path)].removed = true
	return d.OS.Remove(path)
}

func (d *volatileDisk) SyncDir(path string) error {
	d.beforeSync()
	d.mu.Lock()
	defer d.mu.Unlock()
	if filepath.Base(path) == logDir {
		maps.DeleteFunc(d.files, func(_ string, f *volatileFile) bool { f.named = true; return f.removed })
	}
	return nil
}

func (f *volatileFile) WriteAt(data []byte, offset int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.written = resized(f.written, max(len(f.written), int(offset)+len(data)))
	copy(f.written[offset:], data)
	return f.File.WriteAt(data, offset)
}

func (f *volatileFile) Truncate(size int64) error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.written = resized(f.written, int(size))
	return f.File.Truncate(size)
}

func (f *volatileFile) Sync() error {
	f.disk.beforeSync()
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.synced = bytes.Clone(f.written)
	return nil
}

func resized(data []byte, size int) []byte {
	return append(slices.Clip(data), make([]byte, max(0, size-len(data)))...)[:size]
}

// cut returns the log's files as a power cut may leave them: each unsynced name,
// size and sector is as it was synced, or as it was written.
func (d *volatileDisk) cut(random *rand.Rand) map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	share := []float64{0, 0.5, 0.9, 1}[random.IntN(4)]
	lucky := func() bool { return random.Float64() < share }
	left := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		f := d.files[name]
		if (!f.named && !lucky()) || (f.removed && lucky()) {
			continue
		}
		size := len(f.written)
		if size > len(f.synced) && !lucky() {
			size = len(f.synced) + random.IntN(size-len(f.synced))
		}
		content := resized(bytes.Clone(f.synced), size)
		for at := 0; at < size; at += sectorBytes {
			if lucky() {
				copy(content[at:min(at+sectorBytes, size)], f.written[at:])
			}
		}
		left[name] = content
	}
	return left
}

// Badger syncs nothing that the store relies on, so a cut leaves no index, an old one, or an old one torn.
func leaveIndex(f *storetest.Fixture, dir string, earlier []string, random *rand.Rand) {
	if len(earlier) == 0 || random.IntN(4) == 0 {
		return
	}
	root := filepath.Join(dir, indexDir)
	f.OK(os.CopyFS(root, os.DirFS(filepath.Join(earlier[random.IntN(len(earlier))], indexDir))))
	for _, path := range listing(f, root) {
		content, err := os.ReadFile(path)
		f.OK(err)
		if len(content) > 0 && random.IntN(6) == 0 {
			at := random.IntN(len(content)) &^ (sectorBytes - 1)
			clear(content[at:min(at+sectorBytes, len(content))])
			f.OK(os.WriteFile(path, content, 0o600))
		}
	}
}

// act makes one random call of the ledger, which may change many events.
func act(f *storetest.Fixture, random *rand.Rand, round int) {
	switch random.IntN(9) {
	case 0, 1, 2:
		fill(f, fmt.Sprint("evt", round, "_"), 1+random.IntN(6), random.IntN(3000))
	case 3, 4:
		answerAll(f, 1+random.IntN(5), 204, 0)
	case 5:
		answerAll(f, 1+random.IntN(3), 500, []time.Duration{-1, time.Hour}[random.IntN(2)])
	case 6:
		f.OK(f.Erase(f.Context(), []uint64{1 + random.Uint64N(uint64(round+1)), 1 + random.Uint64N(uint64(round+1))}, time.Now()))
	case 7:
		prune(f, time.Hour, []time.Duration{2 * time.Hour, 2 * day}[random.IntN(2)])
	default:
		events := f.Find(dedup.Query{States: []dedup.State{dedup.Failed, dedup.Delivered}, Limit: 2})
		routings := map[uint64]dedup.Routing{}
		for _, e := range events {
			routings[e.Seq] = dedup.Routing{Destinations: []string{storetest.App.Destination}}
		}
		_, err := f.Replay(f.Context(), events, routings, time.Now())
		f.OK(err)
	}
}

func TestPowerCutLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			powerCuts(t, seed)
		})
	}
}

func powerCuts(t *testing.T, seed uint64) {
	random, luck := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
	var cuts []map[string][]byte
	disk := &volatileDisk{files: map[string]*volatileFile{}}
	disk.beforeSync = func() { cuts = append(cuts, disk.cut(luck)) }
	o := optionsAt(t.TempDir())
	o.disk = disk
	f := fixtureWith(t, o)

	var indexes []string
	vaults := map[string][]byte{}
	for round := range 32 {
		before := summaries(f)
		for _, e := range f.Find(dedup.Query{Payloads: []dedup.PayloadState{dedup.PayloadHeld}}) {
			vaults[e.ID] = e.Vault.Sealed
		}
		act(f, random, round)
		after := summaries(f)
		during := cuts[luck.IntN(len(cuts)+1):]
		cuts = nil

		for i, files := range append(during[:min(2, len(during))], disk.cut(luck)) {
			dir := t.TempDir()
			f.OK(os.Mkdir(filepath.Join(dir, logDir), 0o700))
			for name, content := range files {
				f.OK(os.WriteFile(filepath.Join(dir, logDir, name), content, 0o600))
			}
			leaveIndex(f, dir, indexes, luck)
			acknowledged := i == min(2, len(during))
			checkAfterCut(fixtureAt(t, dir), fmt.Sprint("round ", round, ", cut ", i), before, after, acknowledged, vaults)
		}
		if round%8 == 0 {
			indexes = append(indexes, compactCopy(f))
		}
	}
}

// checkAfterCut expects each event as it was after a call or, unless that call had returned, before it.
func checkAfterCut(f *storetest.Fixture, what string, before, after map[string]string, acknowledged bool, vaults map[string][]byte) {
	defer f.Close()
	got, dir := summaries(f), storeOf(f).Dir
	for _, id := range differences(got, after) {
		if acknowledged || got[id] != before[id] {
			f.Fatalf("%s: %s is %q; it was %q, and then %q", what, id, got[id], before[id], after[id])
		}
	}
	f.Equal(what+": findings", storeOf(f).damage.findings(), "[]")
	for _, e := range f.Find(dedup.Query{States: []dedup.State{dedup.Erased}}) {
		if vault := vaults[e.ID]; vault != nil {
			f.Equal(what+": files with the key of erased "+e.ID, filesWith(f, filepath.Join(dir, logDir), vault[:32]), "[]")
		}
	}

	// What the recovery left must be sound too.
	f.Add(storetest.Arrival("next", ""))
	got = summaries(f)
	reopenWithoutIndex(f)
	defer f.Close()
	f.Equal(what+": events that differ after a rebuild", differences(summaries(f), got), "[]")
	f.Equal(what+": findings after a rebuild", storeOf(f).damage.findings(), "[]")
}
