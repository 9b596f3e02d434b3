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

// Remove deletes the files of format 2, if there are any. It leaves a folder in
// place of one, so that the earlier build refuses to start an empty store there.
func Remove(dir string) error {
	if !Exists(dir) {
		return nil
	}
	if err := remove(dir, "HEAD"); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(dir, "HEAD"), 0o700); err != nil {
		return err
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
