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

// unmapPages drops the pages of the tables in dir from this process, if it has many.
//
// MADV_DONTNEED leaves them in the kernel's cache, but would zero any private memory
// that took the place of an unmapped file, so it is only for the tables that stay
// mapped throughout. The others get MADV_PAGEOUT, which harms nothing and is slower.
func unmapPages(dir string, staying func() []badger.TableInfo) {
	var total, resident, shared int
	statm, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(statm), &total, &resident, &shared); err != nil || shared*os.Getpagesize() < residentFileBytes {
		return
	}
	pinned := map[string]bool{}
	for _, t := range staying() {
		pinned[table.IDToFilename(t.ID)] = true
	}
	path, _ := filepath.EvalSymlinks(dir)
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
