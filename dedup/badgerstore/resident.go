package badgerstore

import (
	"sync"

	"github.com/dgraph-io/badger/v4"
)

// resident keeps Badger's tables from counting as the process's memory. Badger
// keeps every one mapped, so each page that it ever wrote or read would, for good.
type resident struct {
	dir string

	mu sync.Mutex
	// During a rewrite, kept has the tables that it keeps from being deleted. Otherwise none is deleted.
	rewriting bool
	kept      []badger.TableInfo
}

func (r *resident) keep(tables []badger.TableInfo) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rewriting, r.kept = true, append(r.kept, tables...)
}

func (r *resident) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rewriting, r.kept = false, nil
}

// trim gives back the pages, which return on use. With a nil db, it does so only during a rewrite.
func (r *resident) trim(db *badger.DB) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.rewriting {
		unmapPages(r.dir, func() []badger.TableInfo { return r.kept })
	} else if db != nil {
		unmapPages(r.dir, db.Tables)
	}
}
