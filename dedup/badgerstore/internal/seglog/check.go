package seglog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrDeleted says that the last segment's file is gone from a directory that is still there. [Log.Roll] ends that.
var ErrDeleted = errors.New("another program deleted or replaced the newest file of the log; it resumes by itself")

// CheckInPlace fails with [ErrDisplaced] if the log's directory is not the one that was opened.
func (l *Log) CheckInPlace() error {
	if err := l.checkLast(); errors.Is(err, ErrDisplaced) {
		return err
	}
	return nil
}

// checkLast fails if what is written would not be found again. A file that has
// been deleted takes writes and syncs without complaint.
func (l *Log) checkLast() error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	switch {
	case !l.displaced(l.last().Name(), l.last().file):
		return nil
	case l.displaced(markerFile, l.marker):
		return ErrDisplaced
	default:
		return ErrDeleted
	}
}

func (l *Log) displaced(name string, file File) bool {
	named, err := os.Stat(filepath.Join(l.dir, name))
	open, openErr := file.Stat()
	return errors.Is(err, fs.ErrNotExist) || (err == nil && openErr == nil && !os.SameFile(named, open))
}

func (s *segment) noteCut(size int64) {
	if info, err := s.file.Stat(); err == nil && info.Size() < size {
		s.cut.Store(true)
	}
}

// Check reports what another program has done to a segment's file since it was
// opened. One that is displaced can still be read, until the log is closed.
func (l *Log) Check(described Segment) (displaced, cut bool) {
	s := l.find(described.Number)
	if s == nil {
		return false, false
	}
	s.noteCut(described.Size)
	displaced = l.displaced(described.Name(), s.file) // the name of s would be read along with its size, which needs the lock
	if l.find(described.Number) == nil {
		return false, false // it was RemoveOldest
	}
	return displaced, s.cut.Load()
}

// LastGap returns the number of the newest segment that has been emptied, or
// whose successor is missing; zero if there is none.
func (l *Log) LastGap() (number uint32) {
	segments := l.Segments()
	for i, s := range segments[:len(segments)-1] {
		if s.Size == 0 || segments[i+1].Number != s.Number+1 {
			number = s.Number
		}
	}
	return number
}
