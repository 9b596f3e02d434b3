package format2

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// lastFile is removed last, so while it is there, others may be.
const lastFile = "JOURNAL-A"

// Exists reports whether dir has files of format 2.
func Exists(dir string) bool { return len(glob(dir, lastFile)) > 0 }

// ShutOut puts a folder in place of the first file that the earlier build opens.
// That build would start an empty store in dir, which [Remove] would then delete.
func ShutOut(dir string) error {
	path := filepath.Join(dir, "HEAD")
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	if err := remove(dir, "HEAD"); err != nil {
		return err
	}
	return os.Mkdir(path, 0o700)
}

// Remove deletes the files of format 2, if there are any.
func Remove(dir string) error {
	if !Exists(dir) {
		return nil
	}
	return remove(dir, "[0-9]*.sst", "[0-9]*.vlog", "[0-9]*.mem", "[0-9]*.payloads", "MANIFEST*", ".MANIFEST.undo-*",
		"KEYREGISTRY", "DISCARD", "LOCK", "NOTES", "JOURNAL-B", lastFile)
}

func glob(dir, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are well formed
	return names
}

func remove(dir string, patterns ...string) error {
	for _, pattern := range patterns {
		for _, name := range glob(dir, pattern) {
			if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
