//go:build unix

package atomicfile

import (
	"io/fs"
	"os"
	"syscall"
)

func copyOwner(to *os.File, from fs.FileInfo) error {
	stat := from.Sys().(*syscall.Stat_t)
	return to.Chown(int(stat.Uid), int(stat.Gid))
}

// Foreign reports whether a file belongs to another user than the one running this.
func Foreign(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() }
