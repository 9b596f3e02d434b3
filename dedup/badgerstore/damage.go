package badgerstore

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const (
	damageFile = "DAMAGE.txt"
	lostEvents = "stored events are missing, as a file was cut short or lost; find the recent ones with: caddy bonafide account reconcile"
)

// damageLog keeps findings in a file, so that they are reported until the
// operator deletes it, and not only until the next restart.
type damageLog struct {
	path string
	log  *slog.Logger
	mu   sync.Mutex
}

func (d *damageLog) findings() []string {
	text, _ := os.ReadFile(d.path) // absent in a sound store
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (d *damageLog) report(finding string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	known := d.findings()
	if slices.Contains(known, finding) {
		return
	}
	err := os.WriteFile(d.path, []byte(strings.Join(append(known, finding), "\n")+"\n"), 0o600)
	d.log.Error("the store is damaged", "error", errors.Join(errors.New(finding), err))
}

func (d *damageLog) list() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	findings := d.findings()
	for i := range findings {
		findings[i] += " (delete " + d.path + " to dismiss)"
	}
	return findings
}

// recoverDamage, when deferred, turns Badger's panic over bad bytes into an error.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %.200s", dedup.ErrDamaged, strings.Join(strings.Fields(fmt.Sprint(cause)), " "))
	}
}

func salvageError(cause error) error {
	return fmt.Errorf("%w; what is readable is still delivered: run caddy bonafide backup, and restore into a new directory", cause)
}

// checkTables reads every table before Badger does, because Badger opens and
// compacts them on its own goroutines, where a panic ends the process. A table
// with a bad block gives salvage, and one that cannot be opened gives err.
func checkTables(dir string) (salvage, err error) {
	ids, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		name := table.NewFilename(id, dir)
		switch opened, err := checkTable(name); {
		case err == nil || errors.Is(err, fs.ErrNotExist): // Badger reports a missing table itself
		case opened:
			salvage = salvageError(fmt.Errorf("%w: %s fails its checksum", dedup.ErrDamaged, name))
		default:
			return nil, fmt.Errorf("%s cannot be read (%w); restore a backup into a new directory", filepath.Base(name), err)
		}
	}
	return salvage, nil
}

// readManifest returns the ids of the tables that Badger has in dir.
func readManifest(dir string) ([]uint64, error) {
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		if tables, _ := fs.Glob(os.DirFS(dir), "*.sst"); len(tables) > 0 {
			return nil, fmt.Errorf("%w: its MANIFEST file is missing; restore a backup into a new directory", dedup.ErrDamaged)
		}
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, 0, badger.Options{})
	if err != nil {
		return nil, fmt.Errorf("%w: its MANIFEST file: %w; restore a backup into a new directory", dedup.ErrDamaged, err)
	}
	return slices.Collect(maps.Keys(manifest.Tables)), nil
}

func checkTable(name string) (opened bool, err error) {
	defer recoverDamage(&err)
	if _, err := os.Stat(name); err != nil {
		return false, err
	}
	mapped, err := z.OpenMmapFile(name, os.O_RDONLY, 0)
	if err != nil {
		return false, err
	}
	defer func() {
		// OpenTable closes the file on some failures; the mapping is then gone too.
		if mapped.Fd.Close() == nil {
			_ = z.Munmap(mapped.Data)
		}
	}()
	t, err := table.OpenTable(mapped, table.Options{ReadOnly: true})
	if err != nil {
		return false, err
	}
	opened = true
	return opened, t.VerifyChecksum()
}
