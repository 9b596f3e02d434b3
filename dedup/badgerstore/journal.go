package badgerstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// journal makes a batch durable with one write and one sync, ahead of Badger,
// whose own commit takes two syncs and a page fault for every 4 KiB. It has two
// files, which generations use in turn: one is written while the other's
// generation goes into Badger. Writing over old bytes spares each sync the
// file system's bookkeeping.
type journal struct {
	files  [2]*os.File
	offset int64 // in the current generation's file
	buffer bytes.Buffer
}

// frame is one batch. On disk, its length comes before it.
type frame struct {
	_ struct{} `cbor:",toarray"`

	Mark    mark
	Entries []entry
	// Payloads were written At, and not synced.
	At       dedup.Extent
	Payloads []byte
}

// mark is a point in the store's history.
type mark struct {
	_ struct{} `cbor:",toarray"`

	// Generation tells a frame from what an older generation left after it.
	Generation uint64
	// Events is how many the store then held. Badger can lose a whole table without a word.
	Events int
	// PayloadBytes is how much of the payload files they had.
	PayloadBytes int64
}

func (m *mark) count(e *dedup.Event, sign int) {
	if e != nil {
		m.Events += sign
		m.PayloadBytes += int64(sign) * e.Vault.Extent.Length
	}
}

// entry is an event as a batch left it.
type entry struct {
	_ struct{} `cbor:",toarray"`

	Seq uint64
	// Record is encoded, and is nil if the event was forgotten.
	Record []byte
	// Purge is true if the event has just been erased.
	Purge bool

	// event is let go once it is published, since the record takes a third of the memory.
	event   *dedup.Event
	vaulted bool
}

// decode returns the entry's event, or nil if that was forgotten.
func (e entry) decode() (_ *dedup.Event, err error) {
	var r record
	if e.Record != nil {
		err = dedup.Decode(e.Record, &r)
	}
	return r.joined(), err
}

func entryOf(write *dedup.Write) entry {
	e := entry{Seq: write.Event().Seq, event: write.After}
	if e.event != nil {
		e.Record = dedup.Encode(recordOf(e.event))
		e.Purge = write.Before != nil && write.Before.State() != dedup.Erased && e.event.State() == dedup.Erased
	}
	return e
}

func openJournal(dir string) (*journal, error) {
	var (
		j    journal
		errs [2]error
	)
	for i := range j.files {
		j.files[i], errs[i] = os.OpenFile(filepath.Join(dir, fmt.Sprintf("JOURNAL-%c", 'A'+i)), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err := errors.Join(errs[:]...); err != nil {
		j.close()
		return nil, err
	}
	return &j, nil
}

func (j *journal) close() {
	for _, file := range j.files {
		_ = file.Close() // all that matters was synced
	}
}

func (j *journal) append(f *frame) error {
	j.buffer.Reset()
	j.buffer.Write([]byte{0, 0, 0, 0})
	dedup.EncodeTo(&j.buffer, f)
	data := j.buffer.Bytes()
	binary.BigEndian.PutUint32(data, uint32(len(data)-4))
	file := j.files[f.Mark.Generation%2]
	if _, err := file.WriteAt(data, j.offset); err != nil {
		return err
	}
	j.offset += int64(len(data))
	return syncData(file)
}

// begin starts a generation, over the one before the last, which must be in Badger.
func (j *journal) begin(generation uint64) {
	j.offset = 0
	if info, err := j.files[generation%2].Stat(); err == nil && info.Size() > 2*generationBytes {
		_ = j.files[generation%2].Truncate(generationBytes) // only to save space
	}
}

// wipe empties both files, whose generations must be in Badger.
func (j *journal) wipe() error {
	j.offset = 0
	return errors.Join(j.files[0].Truncate(0), j.files[0].Sync(), j.files[1].Truncate(0), j.files[1].Sync())
}

// read returns the frames of the generations after applied, in order. A file
// ends at its first bad frame, which is normally one that a crash cut short
// before anyone was told of it.
func (j *journal) read(applied uint64) (frames []frame, err error) {
	var byFile [2][]frame
	for i, file := range j.files {
		data, err := io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64))
		if err != nil {
			return nil, err
		}
		for len(data) > 4 && int64(binary.BigEndian.Uint32(data)) <= int64(len(data)-4) {
			var f frame
			end := 4 + int(binary.BigEndian.Uint32(data))
			if dedup.Decode(data[4:end], &f) != nil || f.Mark.Generation <= applied || (byFile[i] != nil && f.Mark.Generation != byFile[i][0].Mark.Generation) {
				break
			}
			byFile[i], data = append(byFile[i], f), data[end:]
		}
	}
	if byFile[0] != nil && byFile[1] != nil && byFile[0][0].Mark.Generation > byFile[1][0].Mark.Generation {
		return slices.Concat(byFile[1], byFile[0]), nil
	}
	return slices.Concat(byFile[0], byFile[1]), nil
}
