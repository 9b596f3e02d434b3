package format2

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/internal/positional"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// frame is one commit in a journal file. Its length comes before it.
type frame struct {
	_ struct{} `cbor:",toarray"`

	Mark    mark
	Entries []entry
	// Payloads were written At, and not synced.
	At       extent
	Payloads []byte
}

type mark struct {
	_ struct{} `cbor:",toarray"`

	// Generation tells a frame from what an older generation left after it.
	Generation   uint64
	Events       int
	PayloadBytes int64
}

type entry struct {
	_ struct{} `cbor:",toarray"`

	Seq    uint64
	Record []byte
	Purge  bool
}

type extent struct {
	_ struct{} `cbor:",toarray"`

	File           uint32
	Offset, Length int64
}

// journal is what Badger lacks.
type journal struct {
	frames  []frame
	records map[uint64][]byte
	files   map[uint32]*os.File
}

func (s *Store) readJournal(applied mark) error {
	s.journal = journal{records: map[uint64][]byte{}, files: map[uint32]*os.File{}}
	for _, name := range []string{"JOURNAL-A", "JOURNAL-B"} {
		data, err := os.ReadFile(filepath.Join(s.dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.frames = append(s.frames, framesAfter(applied.Generation, data)...)
	}
	slices.SortStableFunc(s.frames, func(a, b frame) int { return cmp.Compare(a.Mark.Generation, b.Mark.Generation) })
	s.Incomplete = len(s.frames) > 0 && s.frames[0].Mark.Generation > applied.Generation+1
	for _, f := range s.frames {
		applied = f.Mark
		for _, e := range f.Entries {
			s.records[e.Seq] = e.Record
			s.Head = max(s.Head, e.Seq)
		}
	}
	s.Events = applied.Events
	s.PayloadBytes = applied.PayloadBytes
	s.frames = slices.DeleteFunc(s.frames, func(f frame) bool { return len(f.Payloads) == 0 })
	slices.SortStableFunc(s.frames, func(a, b frame) int { return a.At.compare(b.At) })
	return nil
}

// framesAfter returns a file's frames, if they are of a generation after applied. It ends at its first bad one.
func framesAfter(applied uint64, data []byte) (frames []frame) {
	for len(data) > 4 && int64(binary.BigEndian.Uint32(data)) <= int64(len(data)-4) {
		var f frame
		end := 4 + int(binary.BigEndian.Uint32(data))
		if codec.Decode(data[4:end], &f) != nil || f.Mark.Generation <= applied || (frames != nil && f.Mark.Generation != frames[0].Mark.Generation) {
			break
		}
		frames = append(frames, f)
		data = data[end:]
	}
	return frames
}

func (a extent) compare(b extent) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Offset, b.Offset))
}

// payload prefers the journal's copy, since the file's may never have been synced. It is nil if it is lost.
func (s *Store) payload(at extent) ([]byte, error) {
	i, found := slices.BinarySearchFunc(s.frames, at, func(f frame, at extent) int { return f.At.compare(at) })
	if !found {
		i--
	}
	if i >= 0 && s.frames[i].At.File == at.File {
		start := at.Offset - s.frames[i].At.Offset
		if start+at.Length <= int64(len(s.frames[i].Payloads)) {
			return s.frames[i].Payloads[start : start+at.Length], nil
		}
	}

	var err error
	if s.files[at.File] == nil {
		s.files[at.File], err = os.Open(filepath.Join(s.dir, fmt.Sprintf("%06d.payloads", at.File)))
	}
	payload := make([]byte, at.Length)
	if err == nil {
		_, err = s.files[at.File].ReadAt(payload, at.Offset)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return nil, nil
	}
	return payload, err
}

// note says that an attempt succeeded, ahead of the commit that was to record it.
type note struct {
	_ struct{} `cbor:",toarray"`

	Seq         uint64
	ReceivedAt  dedup.Time
	Destination string
	Turn        uint32
	Attempt     positional.Attempt
}

// readNotes reads a ring of slots, each a length byte and a note.
func (s *Store) readNotes() {
	s.notes = map[uint64][]note{}
	ring, _ := os.ReadFile(filepath.Join(s.dir, "NOTES")) // a lost note only repeats an event
	for slot := range slices.Chunk(ring, 128) {
		var n note
		if int(slot[0]) < len(slot) && codec.Decode(slot[1:1+slot[0]], &n) == nil {
			s.notes[n.Seq] = append(s.notes[n.Seq], n)
		}
	}
}

// settle records the success, unless that was done. Most notes are of long ago.
func (n note) settle(e *dedup.Event) {
	d := e.Delivery(n.Destination)
	if e.ReceivedAt != n.ReceivedAt || d == nil || d.State != dedup.Pending || d.Turn != n.Turn {
		return
	}
	attempt := n.Attempt.Attempt()
	d.Tries++
	attempt.Number = d.Tries
	d.Attempts = append(d.Attempts, attempt)
	d.State = dedup.Delivered
	d.Reached = true
	e.TouchedAt = attempt.At
}
