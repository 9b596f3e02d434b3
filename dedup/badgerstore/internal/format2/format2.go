// Package format2 reads an embedded store of format 2, so that it can be upgraded.
//
// That format has each event's record and vault in Badger, by seq; the latest
// commits in two journal files; sealed payloads end to end in numbered files; and
// successes that were not yet committed in a ring of notes.
package format2

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/badgerdb"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/internal/positional"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Badger's keys start with one of these.
const (
	tableEvent   = 'e' // seq → record, with an event that is not beside its vault
	tableVault   = 'k' // seq → record
	tableSetting = 's' // name → value
)

var appliedKey, headKey = []byte("ma"), []byte("mh")

type record struct {
	_ struct{} `cbor:",toarray"`

	Vault  seal.Vault
	Extent extent
	Event  *positional.Event
}

// Stored is an event with its sealed payload, which is nil if it has none.
type Stored struct {
	Event   *dedup.Event
	Payload []byte
}

// Store is an open store of format 2.
type Store struct {
	// Events and PayloadBytes are how much it should have, and Head is its highest seq.
	Events       int
	PayloadBytes int64
	Head         uint64
	// Incomplete is true if it shows that commits are lost.
	Incomplete bool
	Settings   map[string][]byte

	dir string
	db  *badger.DB
	txn *badger.Txn
	journal
	notes map[uint64][]note
}

// Open opens the store in dir, which the caller has locked.
func Open(dir string, log *slog.Logger) (*Store, error) {
	s := &Store{dir: dir, Settings: map[string][]byte{}}
	if err := s.openBadger(log); err != nil {
		return nil, fmt.Errorf("%w; if that is damage, restore a backup into a new directory", err)
	}
	s.txn = s.db.NewTransactionAt(s.db.MaxVersion(), false)
	if err := s.load(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) openBadger(log *slog.Logger) error {
	// A compaction that was cut short is taken back. Badger removes its tables.
	manifest := filepath.Join(s.dir, badger.ManifestFilename)
	if err := os.Rename(manifest+".undo", manifest); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(manifest); err != nil && len(glob(s.dir, "*.sst")) > 0 {
		return err // or Badger would remove them all
	}
	// Neither holds anything of the store, and either can keep Badger from opening.
	if err := remove(s.dir, "._*.vlog", "._*.mem", badger.KeyRegistryFileName); err != nil {
		return err
	}
	if err := badgerdb.CheckTables(s.dir); err != nil && !errors.Is(err, badgerdb.ErrBadBlock) {
		return err
	}
	// Each record has a checksum of its own, so a bad block need not cost all of its events.
	o := badgerdb.Options(s.dir, log).WithChecksumVerificationMode(options.NoVerification).
		WithMaxLevels(3).WithNumCompactors(0).WithNumLevelZeroTablesStall(1 << 20).WithValueLogFileSize(8 << 20)
	var err error
	s.db, err = badgerdb.Open(badger.OpenManaged, o)
	return err
}

func (s *Store) load() error {
	var applied mark
	get(s, appliedKey, &applied) // if it is damaged, all of the journal counts
	get(s, headKey, &s.Head)
	if err := s.readJournal(applied); err != nil {
		return err
	}
	s.readNotes()
	var savedHead uint64
	data, err := os.ReadFile(filepath.Join(s.dir, "HEAD"))
	if err == nil && codec.Decode(data, &savedHead) == nil && savedHead > s.Head {
		s.Head = savedHead
		s.Incomplete = true
	}
	for _, key := range s.keys(tableSetting) {
		s.Settings[string(key[1:])] = s.value(key)
	}
	return nil
}

// keys returns those of a table, up to any that is too damaged to step over.
func (s *Store) keys(table byte) (keys [][]byte) {
	s.scan(table, func(key []byte) { keys = append(keys, bytes.Clone(key)) })
	return keys
}

func (s *Store) scan(table byte, visit func(key []byte)) {
	defer func() { s.Incomplete = recover() != nil || s.Incomplete }()
	it := s.txn.NewIterator(badger.IteratorOptions{Prefix: []byte{table}})
	defer it.Close()
	it.Rewind()
	for ; it.Valid(); it.Next() {
		visit(it.Item().Key())
	}
}

// value returns nil for one that is absent or unreadable.
func (s *Store) value(key []byte) (value []byte) {
	defer func() { _ = recover() }() // Badger panics over some bad bytes; the count of events shows the loss
	if item, err := s.txn.Get(key); err == nil {
		value, _ = item.ValueCopy(nil)
	}
	return value
}

func get[T any](s *Store, key []byte, into *T) { _ = codec.Decode(s.value(key), into) }

// Each visits the events in order of seq, in batches of about weight bytes.
func (s *Store) Each(weight int, visit func([]Stored) error) error {
	seqs := slices.Collect(maps.Keys(s.records))
	for _, table := range []byte{tableEvent, tableVault} {
		s.scan(table, func(key []byte) {
			if len(key) == 9 {
				seqs = append(seqs, binary.BigEndian.Uint64(key[1:]))
			}
		})
	}
	slices.Sort(seqs)

	var batch []Stored
	size := 0
	for _, seq := range slices.Compact(seqs) {
		stored, err := s.read(seq)
		if err != nil {
			return err
		}
		if stored.Event == nil {
			continue
		}
		batch = append(batch, stored)
		size += len(stored.Payload) + 2048
		if size < weight {
			continue
		}
		if err := visit(batch); err != nil {
			return err
		}
		batch = nil
		size = 0
	}
	return visit(batch)
}

func (s *Store) read(seq uint64) (stored Stored, err error) {
	var r record
	if encoded, journaled := s.records[seq]; journaled {
		_ = codec.Decode(encoded, &r) // nil if it was forgotten
	} else {
		get(s, binary.BigEndian.AppendUint64([]byte{tableVault}, seq), &r)
		if r.Event == nil {
			var apart record
			get(s, binary.BigEndian.AppendUint64([]byte{tableEvent}, seq), &apart)
			r.Event = apart.Event
		}
	}
	e := r.Event.Event()
	if e == nil || e.ID == "" || e.Seq != seq {
		return stored, nil
	}
	e.Vault = r.Vault
	for _, n := range s.notes[seq] {
		n.settle(e)
	}
	if e.Vault.Sealed != nil {
		stored.Payload, err = s.payload(r.Extent)
	}
	stored.Event = e
	return stored, err
}

// Close leaves the files so that the earlier build can open them.
func (s *Store) Close() {
	s.txn.Discard()
	_ = s.db.Close() // its log has whatever it fails to flush
	for _, file := range s.files {
		_ = file.Close()
	}
}
