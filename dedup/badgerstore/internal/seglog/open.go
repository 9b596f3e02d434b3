package seglog

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

const markerFile = "EXTENT"

// marker says how much of the log has been durable. It tells a write that a
// crash tore, which nobody was told of, from damage; and a log that was cut short
// from one that ended there. It is not synced with each write, so it may lag.
type marker struct {
	_ struct{} `cbor:",toarray"`

	First uint32
	End   Position
}

func (l *Log) mark(first uint32) error {
	var padded [32]byte
	encoded := codec.Encode(&marker{First: first, End: l.End()})
	padded[0] = byte(copy(padded[1:], encoded))
	_, err := l.marker.WriteAt(padded[:], 0)
	return err
}

// readMarker returns the zero value if there is none to be read, which proves nothing.
func (l *Log) readMarker() (m marker) {
	data, _ := io.ReadAll(io.NewSectionReader(l.marker, 0, 32))
	if len(data) > 0 && int(data[0]) < len(data) {
		_ = codec.Decode(data[1:1+data[0]], &m)
	}
	return m
}

// Open opens or creates the log in dir, which must exist. incomplete is true if
// segments that were durable are missing or have been cut short.
func Open(dir string, disk Disk) (_ *Log, incomplete bool, err error) {
	l := &Log{dir: dir, disk: disk, buffer: bufio.NewWriterSize(nil, 1<<20)}
	l.marker, err = disk.Open(filepath.Join(dir, markerFile))
	if err != nil {
		return nil, false, err
	}
	durable := l.readMarker()
	err = l.openSegments(durable.First)
	if err == nil {
		incomplete, err = l.complete(durable)
	}
	if err != nil {
		l.Close()
		return nil, false, err
	}
	_ = l.mark(l.segments[0].Number) // it may lag
	return l, incomplete, nil
}

// openSegments passes over files that are not its own, and finishes the removal of segments before first.
func (l *Log) openSegments(first uint32) error {
	entries, err := os.ReadDir(l.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		var (
			s       segment
			started int64
		)
		_, _ = fmt.Sscanf(entry.Name(), segmentName, &s.Number, &started)
		s.Started = time.UnixMilli(started)
		path := filepath.Join(l.dir, entry.Name())
		if entry.Name() != s.Name() {
			continue
		}
		if s.Number < first {
			if err := l.disk.Remove(path); err != nil {
				return err
			}
			continue
		}
		s.file, err = l.disk.Open(path)
		if err != nil {
			return err
		}
		l.segments = append(l.segments, &s)
		info, err := s.file.Stat()
		if err != nil {
			return err
		}
		s.Size = info.Size()
	}
	return nil
}

// complete leaves the log with a last segment that can be added to.
func (l *Log) complete(durable marker) (incomplete bool, err error) {
	if len(l.segments) == 0 {
		s, err := l.create(Segment{Number: durable.End.Segment + 1, Started: time.Now()})
		if err != nil {
			return false, err
		}
		l.segments = []*segment{s}
		return durable.End.Offset > 0, nil
	}
	if l.End().Compare(durable.End) < 0 {
		return true, l.Roll(durable.End.Segment) // the index may still point past the cut
	}
	sound := Position{Segment: l.last().Number}
	if durable.End.Segment == sound.Segment {
		sound = durable.End
	}
	missing := durable.First != 0 && int(l.last().Number-durable.First) >= len(l.segments)
	return missing, l.repairTail(sound)
}

// repairTail removes what a crash tore in the last segment, past sound. It keeps
// whole frames even after a torn one, since the marker may lag behind them.
func (l *Log) repairTail(sound Position) error {
	s := l.last()
	data, err := l.Read(sound, int(s.Size-sound.Offset))
	if err != nil {
		return err
	}
	for found := range stretches(data, sound) {
		if !found.recordOK || !found.vaultOK || !found.payloadOK {
			continue
		}
		if torn := found.start.Offset - sound.Offset - int64(headerBytes); torn >= 0 {
			padding := Frame{Payload: make([]byte, torn)}
			if _, err := s.file.WriteAt(append(padding.header(sound), padding.Payload...), sound.Offset); err != nil {
				return err
			}
		}
		sound.Offset = found.start.Offset + found.size
	}
	s.Size = sound.Offset
	// The sync also covers what a killed process wrote and never synced, which is about to count as stored.
	return l.trim()
}
