package badgerstore

import (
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
	buffer []byte
}

// frame is one batch. On disk, its length comes before it.
type frame struct {
	_ struct{} `cbor:",toarray"`

	Mark    mark
	Entries []entry
}

// mark is a point in the store's history.
type mark struct {
	_ struct{} `cbor:",toarray"`

	// Generation tells a frame from what an older generation left after it.
	Generation uint64
	// Events is how many the store then held. Badger can lose a whole table without a word.
	Events int
}

// entry is an event as a batch left it.
type entry struct {
	_ struct{} `cbor:",toarray"`

	Seq uint64
	// Event is nil if it was forgotten, and Payload unless the vault is new.
	Event   *dedup.Event
	Vault   dedup.Vault
	Payload []byte
}

// keptJournalBytes is how much of a file, or of the buffer, is kept for reuse.
const keptJournalBytes = 8 << 20

func openJournal(dir string) (*journal, error) {
	var (
		j    journal
		errs [2]error
	)
	for i := range j.files {
		j.files[i], errs[i] = os.OpenFile(filepath.Join(dir, fmt.Sprintf("JOURNAL-%d", i)), os.O_RDWR|os.O_CREATE, 0o600)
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

func (j *journal) append(after mark, writes []*dedup.Write) error {
	f := frame{Mark: after, Entries: make([]entry, len(writes))}
	for i, write := range writes {
		if f.Entries[i] = (entry{Seq: write.Event().Seq, Event: write.After, Payload: write.Payload}); write.After != nil {
			f.Entries[i].Vault = write.After.Vault
		}
	}
	data := dedup.AppendEncoded(append(j.buffer[:0], 0, 0, 0, 0), &f)
	binary.BigEndian.PutUint32(data, uint32(len(data)-4))
	if cap(data) <= keptJournalBytes {
		j.buffer = data
	}
	file := j.files[after.Generation%2]
	if _, err := file.WriteAt(data, j.offset); err != nil {
		return err
	}
	j.offset += int64(len(data))
	return syncData(file)
}

// begin starts a generation, over the one before the last, which must be in Badger.
func (j *journal) begin(generation uint64) {
	j.offset = 0
	if info, err := j.files[generation%2].Stat(); err == nil && info.Size() > 4*keptJournalBytes {
		_ = j.files[generation%2].Truncate(keptJournalBytes) // only to save space
	}
}

// wipe empties both files, whose generations must be in Badger.
func (j *journal) wipe() error {
	j.offset, j.buffer = 0, nil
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
