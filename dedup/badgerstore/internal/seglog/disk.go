package seglog

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
)

// Disk is how a log changes files, so that a test can play a power cut.
type Disk interface {
	// Open opens a file to read and write, and creates it if need be.
	Open(path string) (File, error)
	Remove(path string) error
	// SyncDir makes the names in a directory durable, which syncing the files does not.
	SyncDir(path string) error
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	Truncate(size int64) error
	Sync() error
}

// OS is the real [Disk].
type OS struct{}

type osFile struct{ *os.File }

func (f osFile) Sync() error { return syncData(f.File) }

// Open implements [Disk].
func (OS) Open(path string) (File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	return osFile{file}, err
}

// Remove implements [Disk].
func (OS) Remove(path string) error { return os.Remove(path) }

// SyncDir implements [Disk].
func (OS) SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // directories cannot be synced there
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
