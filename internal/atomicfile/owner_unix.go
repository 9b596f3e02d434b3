//go:build unix

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

const rootID = 0

func ownerOf(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

func copyOwner(to *os.File, from fs.FileInfo) error { return to.Chown(ownerOf(from)) }

// Foreign reports whether a file belongs to another user than the one running this.
func Foreign(info fs.FileInfo) bool {
	uid, _ := ownerOf(info)
	return uid != os.Geteuid()
}

// RootOnly reports whether a file's owner and mode let nobody but root read it.
func RootOnly(info fs.FileInfo) bool {
	uid, gid := ownerOf(info)
	groupReads := gid != rootID && info.Mode()&0o040 != 0
	return uid == rootID && !groupReads && info.Mode()&0o004 == 0
}

// ShareWith makes a new file of root's readable by a service. The file goes to
// its folder's owner. The service's group may read it or, if there is no such group,
// that of a folder which is closed to others. A file that replaces another is left as that was.
func (f *File) ShareWith(serviceGroup string) error {
	if f.replaces || os.Geteuid() != rootID {
		return nil
	}
	folder, err := os.Stat(filepath.Dir(f.path))
	if err != nil {
		return err
	}
	uid, gid := ownerOf(folder)
	groupReads := gid != rootID && folder.Mode()&0o050 == 0o050 && folder.Mode()&0o007 == 0
	if group, err := user.LookupGroup(serviceGroup); err == nil {
		gid, err = strconv.Atoi(group.Gid)
		if err != nil {
			return err
		}
		groupReads = true
	}
	err = f.Chown(uid, gid)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) {
		return nil // in some containers and on some mounts, root may not give a file away
	}
	if err != nil || !groupReads {
		return err
	}
	return f.Chmod(0o640)
}
