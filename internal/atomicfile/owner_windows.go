package atomicfile

import (
	"io/fs"
	"os"
)

// A new file inherits its folder's permissions.
func copyOwner(*os.File, fs.FileInfo) error { return nil }

// Foreign reports whether a file belongs to another user than the one running this.
func Foreign(fs.FileInfo) bool { return false }

// RootOnly reports whether a file's owner and mode let nobody but root read it.
func RootOnly(fs.FileInfo) bool { return false }

// ShareWith has nothing to do here.
func (*File) ShareWith(string) error { return nil }
