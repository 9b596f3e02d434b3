package badgerstore

import (
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// nameKind is a text that the catalog finds events by. It keeps only a hash, so
// whatever it finds must be confirmed on the record.
type nameKind int

const (
	byID nameKind = iota
	byEnvelope
	names // how many there are
)

// hashOf is stored. It is 0 only for no name at all.
func hashOf(name string) uint32 {
	if name == "" {
		return 0
	}
	return max(1, uint32(xxhash.Sum64String(name)))
}

// hints says which blocks may have a hash. It is an open-addressed table of 16
// bytes an event, a fraction of what a map would take. A slot has the hash's last
// byte and the block's number plus one. No slot is ever cleared: a stale one costs
// a look at its block, and is gone when the table is next rebuilt.
type hints struct {
	slots []uint32
	used  int
}

// hintPeriod is where block numbers wrap around in a slot.
const hintPeriod = 1<<24 - 1

// probe yields the slots where hash may be, the last of them empty.
func (h *hints) probe(hash uint32) iter.Seq[*uint32] {
	return func(yield func(*uint32) bool) {
		for i := int(uint64(hash) * uint64(len(h.slots)) >> 32); len(h.slots) > 0; i++ {
			if i == len(h.slots) {
				i = 0
			}
			if last := h.slots[i] == 0; !yield(&h.slots[i]) || last {
				return
			}
		}
	}
}

func (h *hints) add(hash uint32, block uint64) {
	hint := hash<<24 | uint32(block%hintPeriod+1)
	for slot := range h.probe(hash) {
		switch *slot {
		case 0:
			*slot = hint
			h.used++
		case hint:
			return
		}
	}
}

// name makes the event at seq findable by a name.
func (c *catalog) name(seq uint64, kind nameKind, name string) {
	hash, filed := hashOf(name), &c.block(seq / blockSeqs).Hashes[kind][seq%blockSeqs]
	if *filed == hash {
		return
	}
	if *filed = hash; 4*c.hints.used >= 3*len(c.hints.slots) {
		c.rebuildHints()
	} else if hash != 0 {
		c.hints.add(hash, seq/blockSeqs)
	}
}

// rebuildHints leaves room for half as many events again, and more.
func (c *catalog) rebuildHints() {
	c.hints = hints{slots: make([]uint32, 2*int(names)*(c.events()+16<<10))}
	for number, b := range c.blocks {
		for at := 0; b != nil && at < blockSeqs; at++ {
			for kind := range names {
				if hash := b.Hashes[kind][at]; hash != 0 && b.Classes[at] != 0 {
					c.hints.add(hash, uint64(number))
				}
			}
		}
	}
}

// named returns the places of the events, up to the seq head, that may have a name. One may come twice.
func (c *catalog) named(kind nameKind, name string, head uint64) (places []place) {
	hash := hashOf(name)
	for slot := range c.hints.probe(hash) {
		if *slot == 0 || *slot>>24 != hash&0xff {
			continue
		}
		for number := uint64(*slot&hintPeriod - 1); number < uint64(len(c.blocks)); number += hintPeriod {
			b := c.blocks[number]
			if b == nil || !slices.Contains(b.Hashes[kind][:], hash) {
				continue
			}
			for at, filed := range &b.Hashes[kind] {
				if seq := number*blockSeqs + uint64(at); filed == hash && b.Classes[at] != 0 && seq <= head {
					places = append(places, place{b.CreatedAt[at], seq})
				}
			}
		}
	}
	return places
}
