package badgerstore

import (
	"bytes"
	"context"
	"hash/maphash"
	"sync/atomic"
)

// idFilter is a Bloom filter of the stored ids. Nearly every id that arrives is
// new, and Badger would search each of its memtables and levels to say so. This
// reads one word. Until it is built, any id may be stored.
type idFilter struct {
	ready, building atomic.Pointer[bloom]
}

// bloom sets four bits of one word for each key. At four keys a word, about one
// new key in 200 is mistaken for a stored one, which costs only the lookup.
type bloom struct {
	seed  maphash.Seed
	words []atomic.Uint64
	keys  atomic.Int64
}

const keysPerWord = 4

func (b *bloom) locate(key []byte) (word *atomic.Uint64, bits uint64) {
	hash := maphash.Bytes(b.seed, key)
	return &b.words[(hash>>24)%uint64(len(b.words))], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

func (b *bloom) add(key []byte) {
	if b != nil {
		word, bits := b.locate(key)
		word.Or(bits)
		b.keys.Add(1)
	}
}

func (f *idFilter) mayHave(key []byte) bool {
	b := f.ready.Load()
	if b == nil {
		return true
	}
	word, bits := b.locate(key)
	return word.Load()&bits == bits
}

// add needs s.writing, and must come before the key's generation is dropped.
func (f *idFilter) add(key []byte) {
	f.ready.Load().add(key)
	f.building.Load().add(key)
}

// growIDFilter starts building the filter if there is none, or if it is full.
func (s *Store) growIDFilter(ctx context.Context) {
	if b := s.ids.ready.Load(); s.ids.building.Load() != nil || (b != nil && b.keys.Load() < keysPerWord*int64(len(b.words))) {
		return
	}
	s.mu.Lock()
	ids := 100_000 + s.catalog.events()
	s.mu.Unlock()
	b := &bloom{seed: maphash.MakeSeed(), words: make([]atomic.Uint64, 4*ids/keysPerWord)}
	// Between commits, so that each id is either added or there to be scanned.
	s.writing.Lock()
	s.ids.building.Store(b)
	s.writing.Unlock()

	s.background.Go(func() {
		// A page at a time, since a long read would hold up the store's chores.
		for from := []byte{tableID}; from != nil; {
			page := 0
			err := s.read(func(r reader) error {
				start := from
				from = nil
				return r.scan([]byte{tableID}, start, func(key, _ []byte) error {
					if page++; page > 4096 {
						from = bytes.Clone(key)
						return errStop
					}
					b.add(key)
					return nil
				})
			})
			if s.touch(); err != nil || ctx.Err() != nil {
				return // the old filter, or none, is still right
			}
		}
		s.writing.Lock()
		defer s.writing.Unlock()
		s.ids.ready.Store(b)
		s.ids.building.Store(nil)
	})
}
