package badgerstore

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const (
	// Badger writes through memory maps, so a full disk is not an error but a
	// SIGBUS. Below floorBytes nothing is written at all, which leaves room for a
	// flush; a compaction asks for more. Between that and the reserve, only new events are
	// refused, so that the backlog can still drain and old payloads be pruned.
	floorBytes = 96 << 20
	// MinReserve is the least free space that new events need, whatever is configured.
	MinReserve = 128 << 20

	freeMaxAge  = 100 * time.Millisecond
	witnessFile = "HEAD"
)

var errInUse = errors.New("another process has it open; stop that one, or give this one another directory")

// directory watches over the store's folder: its free space, the durability of
// its entries, and a witness to how many events it should hold.
type directory struct {
	path    string
	reserve func() int64
	owner   *flock.Flock
	folder  *os.File
	witness *os.File
	notes   *os.File
	noted   atomic.Int64

	free     atomic.Pointer[freeReading]
	syncing  sync.Mutex
	modified time.Time // of the folder, when it was last synced for good
}

type freeReading struct {
	bytes int64
	at    time.Time
}

func openDirectory(path string, minFree func() int64) (*directory, error) {
	d := &directory{path: path, reserve: func() int64 { return max(minFree(), MinReserve) }}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	// Badger's files are readable by all, so the folder must not be.
	if err := os.Chmod(path, 0o700); err != nil {
		return nil, err
	}
	if err := d.require(floorBytes, 0); err != nil && !Exists(path) {
		return nil, err
	}
	// Badger's own lock comes too late for what must be done before it opens.
	d.owner = flock.New(filepath.Join(path, "OWNER"))
	if locked, err := d.owner.TryLock(); !locked {
		return nil, cmp.Or(d.require(floorBytes, 0), err, errInUse)
	}
	var errs [3]error
	d.folder, errs[0] = os.Open(path)
	d.witness, errs[1] = os.OpenFile(filepath.Join(path, witnessFile), os.O_RDWR|os.O_CREATE, 0o600)
	d.notes, errs[2] = os.OpenFile(filepath.Join(path, notesFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err := errors.Join(errs[:]...); err != nil {
		d.close()
		return nil, cmp.Or(d.require(floorBytes, 0), err)
	}
	if parent, err := os.Open(filepath.Dir(path)); err == nil {
		_ = parent.Sync() // the folder itself may be new
		_ = parent.Close()
	}
	return d, nil
}

func (d *directory) close() {
	_ = d.folder.Close()
	_ = d.witness.Close()
	_ = d.notes.Close()
	_ = d.owner.Close()
}

// freeBytes returns the disk's free space, or 0 if it cannot be read.
func (d *directory) freeBytes(maxAge time.Duration) int64 {
	reading := d.free.Load()
	if reading == nil || time.Since(reading.at) >= maxAge {
		reading = &freeReading{bytes: diskFree(d.path), at: time.Now()}
		d.free.Store(reading)
	}
	return reading.bytes
}

func (d *directory) require(bytes int64, maxAge time.Duration) error {
	if free := d.freeBytes(maxAge); free < bytes {
		return fmt.Errorf("the disk of %s has %s free, under the reserve of %s (min_free_disk); free some space, and it resumes by itself",
			d.path, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(max(bytes, d.reserve()))))
	}
	return nil
}

// syncEntries makes new files durable: to sync their contents does not sync their names.
func (d *directory) syncEntries() error {
	d.syncing.Lock()
	defer d.syncing.Unlock()
	info, err := d.folder.Stat()
	if err != nil || info.ModTime().Equal(d.modified) {
		return err
	}
	// File times are coarse, so a recent one may stay the same through another change.
	if time.Since(info.ModTime()).Abs() > 20*time.Millisecond {
		d.modified = info.ModTime()
	}
	return d.sync()
}

func (d *directory) sync() error {
	if runtime.GOOS == "windows" {
		return nil // folders cannot be synced there
	}
	return d.folder.Sync()
}

// attest notes the highest durable seq outside the logs, since one that was cut
// short looks like one that ended there. It needs no sync: it may lag, and never leads.
func (d *directory) attest(head uint64) {
	_, _ = d.witness.WriteAt(dedup.Encode(&head), 0)
}

func (d *directory) witnessed() (head uint64) {
	if data, err := io.ReadAll(io.NewSectionReader(d.witness, 0, 64)); err == nil {
		_ = dedup.Decode(data, &head) // an unreadable witness proves nothing
	}
	return head
}

func (d *directory) size() (total int64) {
	entries, _ := os.ReadDir(d.path)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += allocated(info)
		}
	}
	return total
}
