package badgerstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const blockSeqs = 256

// block gives the class number of 256 consecutive seqs, 0 where there is no
// event. A published block is never changed, only replaced.
type block struct {
	_ struct{} `cbor:",toarray"`

	// Earliest and Latest bound the events' ReceivedAt.
	Earliest, Latest dedup.Time
	Classes          [blockSeqs]uint32
	// Tags has two bytes of each event's external id hash: enough to find it by,
	// and too few to say whose it was, so erasure need not chase old copies.
	Tags [2 * blockSeqs]byte
}

type tag [2]byte

func tagOf(index []byte) (t tag) {
	copy(t[:], index)
	return t
}

func (b *block) tag(seq uint64) *tag { return (*tag)(b.Tags[2*(seq%blockSeqs):]) }

// catalog is the class of every event, in memory: six bytes each. It stands in for
// indexes by state, type, endpoint, signer, external id and time, and for the queues.
// Indexes would cost several keys an event, and each state change would leave a
// tombstone for every later scan to step over.
type catalog struct {
	classes []dedup.Class // by number; 0 is unused
	counts  []int
	numbers map[string]uint32 // by encoded class
	blocks  []*block
	head    uint64
	// rebuilt is true if the saved catalog is damaged. This one numbers its classes
	// anew, so none of it may be saved; each open rebuilds it again.
	rebuilt bool
	// lately has the numbers last looked up. Only the committer uses it.
	lately [16]uint32
}

func newCatalog() catalog {
	return catalog{classes: make([]dedup.Class, 1), counts: make([]int, 1), numbers: map[string]uint32{}}
}

func (c *catalog) block(number uint64) *block {
	if number >= uint64(len(c.blocks)) {
		return nil
	}
	return c.blocks[number]
}

func (c *catalog) events() (total int) {
	for _, count := range c.counts[1:] {
		total += count
	}
	return total
}

func (c *catalog) classOf(seq uint64) uint32 {
	if b := c.block(seq / blockSeqs); b != nil {
		return b.Classes[seq%blockSeqs]
	}
	return 0
}

// filter selects events by what the catalog knows of them.
type filter struct {
	class        func(*dedup.Class) bool
	since, until dedup.Time
	tags         []tag  // if not nil, the event must have one
	verdicts     []bool // of class, by class number, as far as it has been asked
}

func (c *catalog) admits(f *filter, class uint32) bool {
	for n := len(f.verdicts); n <= int(class); n++ {
		f.verdicts = append(f.verdicts, n > 0 && (f.class == nil || f.class(&c.classes[n])))
	}
	return f.verdicts[class]
}

// next returns the first seq that f may select, going from from to to, both
// included, in the direction that backward gives; 0 if there is none.
func (c *catalog) next(f *filter, from, to uint64, backward bool) uint64 {
	step, seq, end := int64(1), int64(from), int64(to)
	if backward {
		step = -1
	}
	for ; (end-seq)*step >= 0; seq += step {
		b := c.block(uint64(seq) / blockSeqs)
		if b == nil || b.Latest < f.since || (f.until != 0 && b.Earliest >= f.until) {
			if seq |= blockSeqs - 1; backward {
				seq -= blockSeqs - 1
			}
		} else if (f.tags == nil || slices.Contains(f.tags, *b.tag(uint64(seq)))) && c.admits(f, b.Classes[seq%blockSeqs]) {
			return uint64(seq)
		}
	}
	return 0
}

// revision is a batch's changes to the catalog, kept apart until they are durable.
type revision struct {
	catalog *catalog
	classes []dedup.Class
	numbers map[string]uint32
	blocks  map[uint64]*block
	head    uint64
}

func (c *catalog) revise() *revision {
	return &revision{catalog: c, numbers: map[string]uint32{}, blocks: map[uint64]*block{}, head: c.head}
}

// file sets the class of seq to that of e, or clears it if e is nil.
func (r *revision) file(seq uint64, e *dedup.Event) {
	var number uint32
	if e != nil {
		number = r.number(e.Class())
	}
	b := r.blocks[seq/blockSeqs]
	if b == nil {
		b = new(block)
		if old := r.catalog.block(seq / blockSeqs); old != nil {
			if *b = *old; e != nil && old.Classes[seq%blockSeqs] == number {
				return
			}
		}
		r.blocks[seq/blockSeqs] = b
	}
	b.Classes[seq%blockSeqs] = number
	if e == nil {
		return
	}
	if *b.tag(seq) = tagOf(e.Vault.Index); e.ReceivedAt != 0 {
		if b.Earliest == 0 || e.ReceivedAt < b.Earliest {
			b.Earliest = e.ReceivedAt
		}
		b.Latest = max(b.Latest, e.ReceivedAt)
	}
}

func (r *revision) number(class dedup.Class) uint32 {
	// Traffic has few classes, and comparing is cheaper than encoding.
	for _, number := range r.catalog.lately {
		if number != 0 && int(number) < len(r.catalog.classes) && r.catalog.classes[number].Equal(&class) {
			return number
		}
	}
	encoded := dedup.Encode(&class)
	number := max(r.catalog.numbers[string(encoded)], r.numbers[string(encoded)])
	if number == 0 {
		number = uint32(len(r.catalog.classes) + len(r.classes))
		r.classes, r.numbers[string(encoded)] = append(r.classes, class), number
	}
	copy(r.catalog.lately[1:], r.catalog.lately[:])
	r.catalog.lately[0] = number
	return number
}

// steps returns the writes that save the revision, each class before any block that uses it.
func (r *revision) steps() (steps []func(*writer)) {
	for _, encoded := range slices.SortedFunc(maps.Keys(r.numbers), func(a, b string) int { return cmp.Compare(r.numbers[a], r.numbers[b]) }) {
		steps = append(steps, func(w *writer) { w.set(numberKey(tableClass, uint64(r.numbers[encoded])), []byte(encoded)) })
	}
	for number, b := range r.blocks {
		steps = append(steps, func(w *writer) {
			if b.Classes == [blockSeqs]uint32{} {
				w.delete(numberKey(tableBlock, number))
			} else {
				w.set(numberKey(tableBlock, number), dedup.Encode(b))
			}
		})
	}
	if r.head != 0 {
		steps = append(steps, func(w *writer) { w.set(headKey, dedup.Encode(&r.head)) })
	}
	return steps
}

func (r *revision) publish() {
	c := r.catalog
	c.head = r.head
	c.classes, c.counts = append(c.classes, r.classes...), append(c.counts, make([]int, len(r.classes))...)
	maps.Copy(c.numbers, r.numbers)
	for number, b := range r.blocks {
		for uint64(len(c.blocks)) <= number {
			c.blocks = append(c.blocks, nil)
		}
		c.tally(c.blocks[number], -1)
		c.tally(b, +1)
		if c.blocks[number] = b; b.Classes == [blockSeqs]uint32{} {
			c.blocks[number] = nil
		}
	}
}

func (c *catalog) tally(b *block, sign int) {
	if b != nil {
		for _, class := range &b.Classes {
			c.counts[class] += sign
		}
	}
}

// loadCatalog reads the saved catalog. Its error may be [dedup.ErrDamaged].
func (r reader) loadCatalog(c *catalog) error {
	loaded := c.revise()
	err := r.scan([]byte{tableClass}, nil, func(key, value []byte) error {
		var class dedup.Class
		if err := dedup.Decode(value, &class); err != nil {
			return err
		}
		if uint64(loaded.number(class)) != lastNumber(key) {
			return fmt.Errorf("%w: a class is missing from the catalog", dedup.ErrDamaged)
		}
		return nil
	})
	err = errors.Join(err, r.scan([]byte{tableBlock}, nil, func(key, value []byte) error {
		b := new(block)
		if err := dedup.Decode(value, b); err != nil {
			return err
		}
		for i, class := range &b.Classes {
			if int(class) > len(loaded.classes) {
				return fmt.Errorf("%w: a class is missing from the catalog", dedup.ErrDamaged)
			}
			if class != 0 {
				loaded.head = lastNumber(key)*blockSeqs + uint64(i)
			}
		}
		loaded.blocks[lastNumber(key)] = b
		return nil
	}))
	if err == nil {
		loaded.publish()
	}
	return err
}

// rebuildCatalog makes the catalog again from the events' own records.
func (s *Store) rebuildCatalog() error {
	rebuilt := s.catalog.revise()
	err := s.read(func(r reader) error {
		file := func(key, _ []byte) error {
			if e, _ := r.stored(binary.BigEndian.Uint64(key[1:])); e != nil {
				rebuilt.file(e.Seq, e)
				rebuilt.head = max(rebuilt.head, e.Seq)
			}
			return nil // the count of events shows any that is unreadable
		}
		return errors.Join(r.scan([]byte{tableEvent}, nil, file), r.scan([]byte{tableVault}, nil, file))
	})
	if err != nil {
		return err
	}
	s.catalog.rebuilt = true
	rebuilt.publish()
	return nil
}
