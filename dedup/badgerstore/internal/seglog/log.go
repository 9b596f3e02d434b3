// Package seglog is an append-only log in numbered segment files. Each frame
// can be found and checked alone, so a damaged byte costs one frame.
package seglog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// segmentName has a segment's number, and when it was started, in Unix milliseconds.
const segmentName = "%08d-%d.log"

const zeroBytes = 512 << 10

// Errors after which a log must be opened again.
var (
	ErrDisplaced = errors.New("its directory was deleted or replaced")
	ErrUncertain = errors.New("a failed write could not be taken back")
)

// Segment describes one file.
type Segment struct {
	Number  uint32
	Started time.Time
	Size    int64
}

// Name is the segment's file name.
func (s Segment) Name() string { return fmt.Sprintf(segmentName, s.Number, s.Started.UnixMilli()) }

type segment struct {
	Segment
	file File
	// cut is set once the file has been seen short. A later write hides that behind a hole.
	cut atomic.Bool
}

// Log may be read from any goroutine, and changed from one at a time.
type Log struct {
	dir    string
	disk   Disk
	marker File
	buffer *bufio.Writer
	// zeroed is how far the last segment's file goes. See [Log.zeroAhead].
	zeroed int64

	mu       sync.RWMutex
	segments []*segment // oldest first, and never empty
}

func (l *Log) last() *segment { return l.segments[len(l.segments)-1] }

// Segments returns the segments, oldest first. Frames are added to the last.
func (l *Log) Segments() []Segment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	described := make([]Segment, len(l.segments))
	for i, s := range l.segments {
		described[i] = s.Segment
	}
	return described
}

// Size is that of all frames.
func (l *Log) Size() (total int64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range l.segments {
		total += s.Size
	}
	return total
}

// Last describes the last segment.
func (l *Log) Last() Segment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.last().Segment
}

// End returns the position after the last frame.
func (l *Log) End() Position {
	last := l.Last()
	return Position{Segment: last.Number, Offset: last.Size}
}

// Append makes frames durable with one sync, and returns their locations.
// After an error, the log is as it was.
func (l *Log) Append(frames ...Frame) ([]Location, error) {
	s, end := l.last(), l.End()
	s.noteCut(end.Offset)
	locations := make([]Location, len(frames))
	// The buffer keeps its first error, so Flush reports any that is skipped here.
	l.buffer.Reset(io.NewOffsetWriter(s.file, end.Offset))
	for i, frame := range frames {
		locations[i] = frame.locate(end)
		_, _ = l.buffer.Write(frame.header(end))
		for _, part := range frame.parts() {
			_, _ = l.buffer.Write(part)
		}
		end.Offset += frame.size()
	}
	err := l.buffer.Flush()
	if err == nil {
		l.zeroAhead(end.Offset, end.Offset-s.Size)
		err = s.file.Sync()
	}
	if err == nil {
		err = l.checkLast()
	}
	if err != nil {
		if undoErr := l.trim(); undoErr != nil {
			return nil, fmt.Errorf("%w: %w", ErrUncertain, err)
		}
		return nil, err
	}
	l.mu.Lock()
	s.Size = end.Offset
	l.mu.Unlock()
	_ = l.mark(l.segments[0].Number) // it may lag
	return locations, nil
}

// Try fails if an append of some bytes would. It leaves the log as it was, and
// a crash leaves only zeros past its end.
func (l *Log) Try(bytes int) error {
	s := l.last()
	s.noteCut(s.Size)
	_, err := s.file.WriteAt(make([]byte, bytes), s.Size)
	if err == nil {
		err = s.file.Sync()
	}
	return errors.Join(err, l.checkLast(), l.trim())
}

// zeroAhead fills the file ahead of small writes. To sync a write that does not
// make a file longer takes half the time, as the file system has nothing to record.
func (l *Log) zeroAhead(end, written int64) {
	if end > l.zeroed && written < zeroBytes/4 {
		n, _ := l.last().file.WriteAt(make([]byte, zeroBytes), end) // it is not needed
		l.zeroed = end + int64(n)
	}
}

// trim ends the last segment's file at its last frame, durably.
func (l *Log) trim() error {
	l.zeroed = 0
	return errors.Join(l.last().file.Truncate(l.last().Size), l.last().file.Sync())
}

// Roll starts a new segment, numbered above both the last one and after.
func (l *Log) Roll(after uint32) error {
	if err := l.trim(); err != nil {
		return err
	}
	next, err := l.create(Segment{Number: max(after, l.last().Number) + 1, Started: time.Now()})
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = append(l.segments, next)
	return nil
}

func (l *Log) create(s Segment) (*segment, error) {
	path := filepath.Join(l.dir, s.Name())
	file, err := l.disk.Open(path)
	if err != nil {
		return nil, err
	}
	if err := l.disk.SyncDir(l.dir); err != nil {
		return nil, errors.Join(err, file.Close(), l.disk.Remove(path))
	}
	return &segment{Segment: s, file: file}, nil
}

// RemoveOldest deletes the first segment, which must not be the last.
func (l *Log) RemoveOldest() error {
	oldest := l.segments[0]
	// The marker goes first, or a power cut could make the segment look lost.
	if err := errors.Join(l.mark(l.segments[1].Number), l.marker.Sync()); err != nil {
		return err
	}
	l.mu.Lock()
	l.segments = l.segments[1:]
	l.mu.Unlock()
	_ = oldest.file.Close() // all of it was synced
	err := l.disk.Remove(filepath.Join(l.dir, oldest.Name()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// find returns nil for a segment that is not there.
func (l *Log) find(number uint32) *segment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	i, found := slices.BinarySearchFunc(l.segments, number, func(s *segment, number uint32) int { return int(s.Number) - int(number) })
	if !found {
		return nil
	}
	return l.segments[i]
}

// Read returns size bytes from a position, or nil if they are not all there.
func (l *Log) Read(at Position, size int) ([]byte, error) {
	s := l.find(at.Segment)
	if s == nil {
		return nil, nil
	}
	data := make([]byte, size)
	_, err := s.file.ReadAt(data, at.Offset)
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrClosed) {
		return nil, nil
	}
	return data, err
}

// VaultDamaged reports whether an entry's vault is neither sound nor wiped. One
// that a crash left half wiped counts, so ask only after wiping that again.
func (l *Log) VaultDamaged(e Entry) bool {
	if e.vaultOK || wiped(e.Vault) {
		return false
	}
	now, _ := l.Read(e.Location.At, e.Location.VaultBytes) // the scan may have crossed a wipe
	return bytes.Equal(now, e.Vault)
}

func wiped(vault []byte) bool { return len(bytes.Trim(vault, "\x00")) == 0 }

// Wipe overwrites vaults with zeros, durably.
func (l *Log) Wipe(locations []Location) error {
	written := map[*segment]bool{}
	for _, location := range locations {
		vault, err := l.Read(location.At, location.VaultBytes)
		if err != nil {
			return err
		}
		if vault == nil {
			continue
		}
		s := l.find(location.At.Segment)
		written[s] = true // zeros that a killed process left may not be durable yet
		if wiped(vault) {
			continue
		}
		clear(vault)
		if _, err := s.file.WriteAt(vault, location.At.Offset); err != nil {
			return err
		}
	}
	for s := range written {
		if err := s.file.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// Entry is a frame that a scan found. Its bytes are valid during the visit only.
type Entry struct {
	Frame
	Location Location
	// End is the position after it.
	End Position

	vaultOK bool
}

// Scan visits the frames of a segment whose records are sound, and returns the
// offsets at which it found damage.
func (l *Log) Scan(s Segment, visit func(Entry) error) (damaged []int64, err error) {
	start := Position{Segment: s.Number}
	stored := l.find(s.Number)
	if stored == nil {
		return nil, nil
	}
	data := make([]byte, s.Size)
	_, err = stored.file.ReadAt(data, 0)
	if errors.Is(err, fs.ErrClosed) {
		return nil, nil // it has just been removed
	}
	if err != nil && !errors.Is(err, io.EOF) { // past a cut, the zeros count as damage
		return nil, err
	}
	for found := range stretches(data, start) {
		if !found.recordOK || !found.payloadOK {
			damaged = append(damaged, found.start.Offset)
		}
		if !found.recordOK || len(found.Record) == 0 {
			continue
		}
		end := Position{Segment: s.Number, Offset: found.start.Offset + found.size}
		if err := visit(Entry{Frame: found.Frame, Location: found.locate(found.start), End: end, vaultOK: found.vaultOK}); err != nil {
			return damaged, err
		}
	}
	return damaged, nil
}

// Close closes the files. All that matters was synced.
func (l *Log) Close() {
	if l.zeroed > 0 {
		_ = l.trim() // or the next Open does
	}
	for _, s := range l.segments {
		_ = s.file.Close()
	}
	_ = l.marker.Close()
}
