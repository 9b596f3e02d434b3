package badgerstore

import (
	"io"
	"slices"
)

// The notes file is a ring of slots, each a length byte and a note.
const (
	notesFile = "NOTES"
	noteSlots = 2048
	slotBytes = 128
)

// Note implements [dedup.Store]. A write to the kernel's cache outlives the process.
func (s *Store) Note(data []byte) bool {
	if len(data) >= slotBytes {
		return false
	}
	slot := s.dir.noted.Add(1) % noteSlots
	_, err := s.dir.notes.WriteAt(append([]byte{byte(len(data))}, data...), slot*slotBytes)
	return err == nil
}

// Notes implements [dedup.Store].
func (s *Store) Notes() (notes [][]byte) {
	ring, _ := io.ReadAll(io.NewSectionReader(s.dir.notes, 0, noteSlots*slotBytes)) // a lost note only repeats an event
	for slot := range slices.Chunk(ring, slotBytes) {
		if size := int(slot[0]); size > 0 && size < len(slot) {
			notes = append(notes, slot[1:1+size])
		}
	}
	return notes
}
