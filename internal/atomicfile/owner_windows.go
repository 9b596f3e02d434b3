package atomicfile

import (
	"io/fs"
	"os"
)

// A new file inherits its folder's permissions.
func copyOwner(*os.File, fs.FileInfo) error { return nil }

// Foreign reports whether a file belongs to another user than the one running this.
func Foreign(fs.FileInfo) bool { return false }
