package badgerstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/badgerdb"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// generationPrefix names the folder of one index. Each has its own, because a
// Badger that was given up on may never finish closing.
const generationPrefix = "badger-"

// index is a Badger that can always be made again from the log. It is not synced.
type index struct {
	db       *badger.DB
	inMemory bool

	// mu guards the rest. The one writer may read it without.
	mu     sync.Mutex
	state  indexState
	totals dedup.Totals
	spans  spans
	// unfinished sums the totals of such deliveries, which each write needs and there may be thousands of.
	unfinished int64
}

// indexState is written with every change.
type indexState struct {
	// Applied is how far the index has followed the log.
	Applied seglog.Position `cbor:"1,keyasint"`
	// Sum is the sum of the checksums of all other entries.
	Sum          uint64 `cbor:"2,keyasint"`
	Head         uint64 `cbor:"3,keyasint"`
	PayloadBytes int64  `cbor:"4,keyasint"`
}

var stateKey = []byte{tableState}

func openBadger(dir string, log *slog.Logger) (*index, error) {
	o := badgerdb.Options(dir, log).WithInMemory(dir == "").WithNumCompactors(2).WithNumLevelZeroTables(4).WithNumLevelZeroTablesStall(12)
	db, err := badgerdb.Open(badger.Open, o)
	if err != nil {
		return nil, err
	}
	return &index{db: db, inMemory: o.InMemory, totals: dedup.NewTotals(), spans: spans{}}, nil
}

// createIndex removes whatever is in root, and returns an empty index.
func createIndex(root string, inMemory bool, log *slog.Logger) (*index, error) {
	if err := os.RemoveAll(root); err != nil {
		return nil, err
	}
	if inMemory {
		return openBadger("", log)
	}
	dir := filepath.Join(root, generationPrefix+rand.Text()[:8])
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return openBadger(dir, log)
}

// openIndex returns the index in root once it has passed an audit, or nil if there is none.
func openIndex(ctx context.Context, root string, log *slog.Logger) (*index, error) {
	names, _ := fs.Glob(os.DirFS(root), generationPrefix+"*")
	if len(names) != 1 {
		return nil, nil
	}
	dir := filepath.Join(root, names[0])
	if err := badgerdb.CheckTables(dir); err != nil {
		return nil, indexError(err)
	}
	x, err := openBadger(dir, log)
	if err != nil {
		return nil, indexError(err)
	}
	err = x.load(ctx)
	if errors.Is(err, errIndex) {
		x.discard()
		return nil, err
	}
	if err != nil {
		return nil, errors.Join(err, x.close())
	}
	return x, nil
}

// load reads what is kept in memory.
func (x *index) load(ctx context.Context) error {
	return x.view(func(v view) error {
		err := v.scan([]byte{tableTotal}, nil, false, func(key, value []byte) (bool, error) { return true, readTotal(x.totals, key, value) })
		if err != nil {
			return err
		}
		x.unfinished = unfinished(x.totals)
		x.state, err = v.audit(ctx, func(seq uint64, d digest) { x.spans.count(seq, d, +1) })
		return err
	})
}

// audit checks every entry against the checksum, which catches lost tables and
// flipped bits alike. It calls visit for each event.
func (v view) audit(ctx context.Context, visit func(uint64, digest)) (state indexState, err error) {
	var sum uint64
	err = v.scan(nil, nil, false, func(key, value []byte) (bool, error) {
		switch key[0] {
		case tableState:
			return true, codec.Decode(value, &state)
		case tableEvent:
			visit(seqAtEnd(key), decodeDigest(value))
		}
		sum += checksum(key, value)
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		default:
			return true, nil
		}
	})
	if errors.Is(err, dedup.ErrDamaged) || (err == nil && sum != state.Sum) {
		err = indexError("its entries do not match their checksum")
	}
	return state, err
}

// newestTable changes whenever Badger flushes or compacts, which is when it can lose tables.
func (x *index) newestTable() (newest [2]uint64) {
	for _, table := range x.db.Tables() {
		newest = [2]uint64{max(newest[0], table.ID), newest[1] + 1}
	}
	return newest
}

// close gives up on a Badger that cannot flush, which it would try for ever.
func (x *index) close() error { return withDeadline(x.db.Close) }

// discard closes the index without writing a table, for which there may be no room, and removes its files.
func (x *index) discard() {
	_ = withDeadline(func() error { return errors.Join(x.db.DropAll(), x.db.Close()) })
	_ = os.RemoveAll(x.db.Opts().Dir) // what is left fails its audit, or is only behind
}

func withDeadline(end func() error) error {
	ended := make(chan error, 1)
	go func() {
		var err error
		defer func() { ended <- err }()
		defer recoverIndex(&err)
		err = end()
	}()
	select {
	case err := <-ended:
		return err
	case <-time.After(5 * time.Second):
		return errors.New("the index did not close; nothing is lost")
	}
}

// view reads the index as it was at one moment.
type view struct{ txn *badger.Txn }

func (x *index) view(read func(view) error) (err error) {
	defer recoverIndex(&err)
	txn := x.db.NewTransaction(false)
	defer txn.Discard()
	return read(view{txn})
}

// get returns nil for a key that is absent.
func (v view) get(key []byte) (value []byte, err error) {
	item, err := v.txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	if err == nil {
		value, err = item.ValueCopy(nil)
	}
	if err != nil {
		return nil, indexError(err)
	}
	return value, nil
}

// record returns nil if there is none.
func (v view) record(seq uint64) (*record, error) {
	key := eventKey(seq)
	value, err := v.get(key)
	if value == nil {
		return nil, err
	}
	return decodeRecord(key, value)
}

// pointedTo is record for a seq that another key of the view has.
func (v view) pointedTo(seq uint64) (*record, error) {
	r, err := v.record(seq)
	if r == nil && err == nil {
		err = indexError("a record is missing")
	}
	return r, err
}

// find returns nil if the key is not stored.
func (v view) find(key dedup.Key) (*record, error) {
	value, err := v.get(idKey(key))
	if value == nil {
		return nil, err
	}
	return v.pointedTo(seqAtEnd(value))
}

// scan visits the entries with a prefix, until visit returns false. It starts at
// from, or at the first if that is nil.
func (v view) scan(prefix, from []byte, backward bool, visit func(key, value []byte) (more bool, err error)) error {
	it := v.txn.NewIterator(badger.IteratorOptions{Prefix: prefix, Reverse: backward})
	defer it.Close()
	more := true
	it.Seek(from)
	for ; more && it.Valid() && bytes.HasPrefix(it.Item().Key(), prefix); it.Next() {
		err := it.Item().Value(func(value []byte) (err error) {
			more, err = visit(it.Item().Key(), value)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
