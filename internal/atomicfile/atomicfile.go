// Package atomicfile replaces a file all at once or not at all.
package atomicfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// File is the next content of a path. It has the owner and mode of the file that
// it will replace, or mode 0600 if there is none.
type File struct {
	*os.File
	path string
	// replaces is true if there is a file at path.
	replaces bool
}

// Create follows a symlink, so that the link stays one.
func Create(path string) (*File, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, statErr := os.Stat(path)
	if statErr == nil && !old.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	f := &File{File: temp, path: path, replaces: statErr == nil}
	if f.replaces {
		if err := errors.Join(copyOwner(temp, old), temp.Chmod(old.Mode().Perm())); err != nil {
			f.Discard()
			return nil, fmt.Errorf("cannot keep the owner and mode of %s: %w", path, err)
		}
	}
	return f, nil
}

// Commit puts the file in place, durably.
func (f *File) Commit() error {
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), f.path); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(f.path)); err == nil {
		_ = folder.Sync() // not every system can
		_ = folder.Close()
	}
	return nil
}

// Discard removes the file unless it was committed.
func (f *File) Discard() {
	_ = f.Close()
	_ = os.Remove(f.Name())
}
