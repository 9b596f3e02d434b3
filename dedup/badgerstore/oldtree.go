package badgerstore

import (
	"bytes"
	"sync"

	"github.com/dgraph-io/badger/v4"
)

// oldTree is Badger as it was before a rewrite. Readers use it until that is
// confirmed, since the new tree may lack a record, or show an older one.
type oldTree struct {
	mu sync.Mutex
	it *badger.Iterator
}

func (o *oldTree) get(key []byte, use func([]byte) error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	found := func() bool { return o.it.Valid() && bytes.Equal(o.it.Item().Key(), key) }
	if o.it.Valid() {
		o.it.Next() // most reads are in order
	}
	if !found() {
		o.it.Seek(key)
	}
	if !found() {
		return nil
	}
	return o.it.Item().Value(use)
}
