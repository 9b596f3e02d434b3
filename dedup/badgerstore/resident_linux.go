package badgerstore

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"golang.org/x/sys/unix"
)

// residentFileBytes is how much mapped file memory, Caddy's binary included, sets off a trim.
const residentFileBytes = 96 << 20

// trimResident unmaps the pages of Badger's tables. Badger keeps every
// one mapped, so each page that it ever wrote or read would count as resident
// for good. The pages stay in the kernel's cache, and come back on use.
//
// MADV_DONTNEED would zero any private memory that took the place of an unmapped
// file, so it is only for files that provably stay mapped throughout. Those that
// a compaction is writing or has replaced get MADV_PAGEOUT, which harms nothing,
// but also takes them out of the cache.
func (s *Store) trimResident() {
	var total, resident, shared int
	statm, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(statm), &total, &resident, &shared); err != nil || shared*os.Getpagesize() < residentFileBytes {
		return
	}
	pinned := map[string]bool{}
	_ = s.read(func(r reader) error {
		// An iterator holds the tables that exist when it is made: at least those
		// that exist both before and after.
		before := map[uint64]bool{}
		for _, t := range s.db.Tables() {
			before[t.ID] = true
		}
		defer r.txn.NewIterator(badger.IteratorOptions{}).Close()
		for _, t := range s.db.Tables() {
			pinned[table.IDToFilename(t.ID)] = before[t.ID]
		}
		s.dir.unmapPages(pinned)
		return nil
	})
}

// unmapPages drops the pages of Badger's tables from this process.
func (d *directory) unmapPages(pinned map[string]bool) {
	path, _ := filepath.EvalSymlinks(d.path)
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		// 7f0000000000-7f0000400000 rw-s 00000000 fe:00 12345    /dir/000012.sst
		// A read-only mapping is some other opener's check of the file.
		at := strings.IndexByte(line, '/')
		if at < 0 || !strings.Contains(line[:at], " rw-s ") {
			continue
		}
		folder, name := filepath.Split(strings.TrimSuffix(line[at:], "\n"))
		first, rest, _ := strings.Cut(line, "-")
		last, _, _ := strings.Cut(rest, " ")
		start, startErr := strconv.ParseUint(first, 16, 64)
		end, endErr := strconv.ParseUint(last, 16, 64)
		if folder != path+"/" || !strings.HasSuffix(name, ".sst") || startErr != nil || endErr != nil {
			continue
		}
		advice := unix.MADV_PAGEOUT
		if pinned[name] {
			advice = unix.MADV_DONTNEED
		}
		_, _, _ = syscall.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), uintptr(advice))
	}
}
