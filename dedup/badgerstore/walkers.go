package badgerstore

import (
	"bytes"

	"github.com/dgraph-io/badger/v4"
)

// walkers keep an iterator in each table that is being read in order of seq. A
// step of one costs a tenth of a lookup, which searches every level anew.
type walkers map[byte]*badger.Iterator

// walk speeds up r's reads of about so many consecutive events, until done is called.
func (r *reader) walk(events int) (done func()) {
	if events < 16 || r.store.salvage != nil { // an iterator would run into damage that a lookup passes by
		return func() {}
	}
	w := walkers{}
	r.walkers = &w
	return func() {
		for _, it := range w {
			it.Close()
		}
	}
}

// advance returns the item of key if that is within a few steps; otherwise nil, and it must be looked up.
func (w *walkers) advance(txn *badger.Txn, key []byte) *badger.Item {
	if w == nil {
		return nil
	}
	it := (*w)[key[0]]
	if it == nil {
		it = txn.NewIterator(badger.IteratorOptions{Prefix: []byte{key[0]}})
		(*w)[key[0]] = it
		it.Seek(key)
	}
	for steps := 0; steps < 8 && it.Valid(); steps++ {
		if order := bytes.Compare(it.Item().Key(), key); order == 0 {
			return it.Item()
		} else if order > 0 {
			break
		}
		it.Next()
	}
	return nil
}
