package badgerstore

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
)

// The spare file keeps room that another program cannot take. On a full disk it is
// given up step by step, so that outcomes, erasures and a reclaim can still be written.
const (
	spareFile = "SPARE"
	spareStep = 256 << 10
	// maxSpareBytes is a segment to copy forward, and as much again for outcomes.
	maxSpareBytes = 2 * segmentBytes
)

// appendToLog needs s.writing.
func (s *Store) appendToLog(frames []seglog.Frame) ([]seglog.Location, error) {
	locations, err := s.log.Append(frames...)
	for errors.Is(err, syscall.ENOSPC) && !errors.Is(err, seglog.ErrUncertain) && s.spendSpare() {
		locations, err = s.log.Append(frames...)
	}
	if err == nil {
		s.keepSpare()
	}
	return locations, err
}

// spendSpare frees one step, and reports whether there was one.
func (s *Store) spendSpare() bool {
	info, err := os.Stat(s.path(spareFile))
	if err != nil || info.Size() == 0 {
		return false
	}
	s.spareBytes = max(0, info.Size()-spareStep)
	return os.Truncate(s.path(spareFile), s.spareBytes) == nil
}

// keepSpare makes the spare file as large as the log, up to its limit, while there is room for that.
func (s *Store) keepSpare() {
	want := min((s.log.Size()/spareStep+1)*spareStep, maxSpareBytes)
	if want == s.spareBytes || s.free() < MinReserve+max(0, want-s.spareBytes) {
		return
	}
	file, err := os.OpenFile(s.path(spareFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return // the next write tries again
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	for ; err == nil && size < want; size += spareStep {
		_, err = file.Write(make([]byte, spareStep))
	}
	if err == nil && file.Truncate(want) == nil {
		s.spareBytes = want
	}
}
