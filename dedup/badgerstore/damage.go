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
	damageFile  = "DAMAGE.txt"
	maxFindings = 20
	findLost    = "find the recent ones with: caddy bonafide account reconcile"
	lostEvents  = "stored events are missing, as a file was cut short or lost; " + findLost
	// repairShownFor is how long damage that cost nothing stays among the findings.
	repairShownFor = time.Hour
)

// damageLog keeps findings in a file, so that they are reported until the
// operator deletes it, and not only until the next restart.
type damageLog struct {
	path string
	log  *slog.Logger

	mu         sync.Mutex
	repair     string
	repairedAt time.Time
}

func (d *damageLog) findings() []string {
	text, _ := os.ReadFile(d.path) // absent in a sound store
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (d *damageLog) report(finding string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	known := d.findings()
	if slices.Contains(known, finding) || len(known) >= maxFindings {
		return
	}
	err := errors.Join(os.MkdirAll(filepath.Dir(d.path), 0o700), os.WriteFile(d.path, []byte(strings.Join(append(known, finding), "\n")+"\n"), 0o600))
	d.log.Error("the store is damaged", "error", errors.Join(errors.New(finding), err))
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
