//go:build unix

package badgerstore

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

func diskFree(path string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return 0
	}
	return int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert // the types differ between systems
}

// allocated is the space that a file takes. Badger's open logs are sparse.
func allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }
