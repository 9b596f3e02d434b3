package badgerstore

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	damageFile     = "DAMAGE.txt"
	maxFindings    = 20
	findLost       = "find the recent ones with: caddy bonafide account reconcile"
	lostEvents     = "stored events are missing, as a file was cut short or lost; " + findLost
	deletedSegment = "another program deleted or replaced a file in log/, whose events are written again from the open file; " +
		"keep clean-up jobs away from the store, as these files hold the events"
	// repairShownFor is how long damage that cost nothing stays among the findings.
	repairShownFor = time.Hour
)

// damageLog keeps findings in a file, so that they are reported until the
// operator deletes it, and not only until the next restart.
type damageLog struct {
	path string
	log  *slog.Logger

	mu         sync.Mutex
	unsaved    []string // what the file could not take, as on a full disk
	repair     string
	repairedAt time.Time
}

func (d *damageLog) findings() []string {
	text, _ := os.ReadFile(d.path) // absent in a sound store
	saved := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	return append(saved, d.unsaved...)
}

func (d *damageLog) report(finding string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	known := d.findings()
	if slices.Contains(known, finding) || len(known) >= maxFindings {
		return
	}
	d.unsaved = append(d.unsaved, finding)
	d.log.Error("the store is damaged", "error", errors.Join(errors.New(finding), d.save()))
}

// save replaces the file whole, so that a failed write does not cost the earlier findings.
func (d *damageLog) save() error {
	if len(d.unsaved) == 0 {
		return nil
	}
	text, draft := strings.Join(d.findings(), "\n")+"\n", d.path+".new"
	if err := errors.Join(os.MkdirAll(filepath.Dir(d.path), 0o700), os.WriteFile(draft, []byte(text), 0o600)); err != nil {
		return err
	}
	if err := os.Rename(draft, d.path); err != nil {
		return err
	}
	d.unsaved = nil
	return nil
}

// reportIndex reports damage that the log makes good.
func (d *damageLog) reportIndex(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.repair = fmt.Sprintf("its index was in doubt and has been rebuilt from the log, which loses no event (%s); check the disk if this recurs", cause)
	d.repairedAt = time.Now()
	d.log.Error("the store's index is damaged, and will be rebuilt from the log", "error", cause.Error())
}

func (d *damageLog) list() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = d.save() // the next look tries again
	findings := d.findings()
	for i := range findings {
		findings[i] += " (delete " + d.path + " to dismiss)"
	}
	if time.Since(d.repairedAt) < repairShownFor {
		findings = append(findings, d.repair)
	}
	return findings
}

// errIndex marks an error that puts the index in doubt. It is not [dedup.ErrDamaged], since no event is the worse for it.
var errIndex = errors.New("the index is unsound")

func indexError(cause any) error {
	text := strings.Join(strings.Fields(fmt.Sprint(cause)), " ")
	if strings.Contains(text, syscall.EMFILE.Error()) { // Badger does not wrap it, and it may lie past the cut
		return fmt.Errorf("%w: %w", errIndex, syscall.EMFILE)
	}
	return fmt.Errorf("%w: %.200s", errIndex, text)
}

// recoverIndex, when deferred, turns Badger's panic over bad bytes into an error.
func recoverIndex(err *error) {
	if cause := recover(); cause != nil {
		*err = indexError(cause)
	}
}
