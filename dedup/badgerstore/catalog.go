package badgerstore

import (
	"cmp"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const blockSeqs = 256

// block describes 256 consecutive seqs.
type block struct {
	_ struct{} `cbor:",toarray"`

	// Earliest and Latest bound the events' ReceivedAt.
	Earliest, Latest dedup.Time
	// Classes has class numbers, and 0 where there is no event.
	Classes [blockSeqs]uint32
	// Tags has two bytes of each event's external id hash: enough to find it by,
	// and too few to say whose it was, so erasure need not chase old copies.
	Tags      [2 * blockSeqs]byte
	Hashes    [names][blockSeqs]uint32
	CreatedAt [blockSeqs]dedup.Time
}

type tag [2]byte

func tagOf(index []byte) (t tag) {
	copy(t[:], index)
	return t
}

func (b *block) tag(seq uint64) *tag { return (*tag)(b.Tags[2*(seq%blockSeqs):]) }

// catalog is 22 bytes about every event, in memory. It stands in for indexes by id,
// envelope, state, type, endpoint, signer, external id and time, and for the queues.
// Indexes would cost several keys an event, to be compacted again and again, and
// each state change would leave a tombstone for every later scan to step over.
type catalog struct {
	classes []dedup.Class // by number; 0 is unused
	counts  []int
	numbers map[string]uint32 // by encoded class
	lately  [16]uint32        // the numbers last looked up
	blocks  []*block
	hints   hints
	head    uint64

	// savedClasses and changed say what the next snapshot must have.
	savedClasses int
	changed      map[uint64]bool
	// rebuilt is true if the saved catalog is damaged. This one numbers its classes
	// anew, so none of it may be saved; each open rebuilds it again.
	rebuilt bool
}

func newCatalog() catalog {
	return catalog{
		classes: make([]dedup.Class, 1), counts: make([]int, 1), numbers: map[string]uint32{},
		savedClasses: 1, changed: map[uint64]bool{},
	}
}

func (c *catalog) block(number uint64) *block {
	if number >= uint64(len(c.blocks)) {
		return nil
	}
	return c.blocks[number]
}

func (c *catalog) setBlock(number uint64, b *block) {
	for uint64(len(c.blocks)) <= number {
		c.blocks = append(c.blocks, nil)
	}
	c.blocks[number] = b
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

// file describes e at seq, or clears that if e is nil.
func (c *catalog) file(seq uint64, e *dedup.Event) {
	b, at := c.block(seq/blockSeqs), seq%blockSeqs
	if b == nil {
		b = new(block)
		c.setBlock(seq/blockSeqs, b)
	}
	var class uint32
	if e != nil {
		class = c.number(e.Class())
	}
	if c.head = max(c.head, seq); b.Classes[at] == class && e != nil && b.CreatedAt[at] == e.CreatedAt && *b.tag(seq) == tagOf(e.Vault.Index) {
		return
	}
	c.counts[b.Classes[at]]--
	c.counts[class]++
	b.Classes[at], c.changed[seq/blockSeqs] = class, true
	switch {
	case e == nil && b.Classes == [blockSeqs]uint32{}:
		c.setBlock(seq/blockSeqs, nil)
	case e != nil && e.ID != "": // a stand-in knows less than the catalog does
		*b.tag(seq), b.CreatedAt[at] = tagOf(e.Vault.Index), e.CreatedAt
		b.Earliest, b.Latest = min(cmp.Or(b.Earliest, e.ReceivedAt), e.ReceivedAt), max(b.Latest, e.ReceivedAt)
		c.name(seq, byID, e.ID)
		c.name(seq, byEnvelope, e.Envelope)
	}
}

// number returns a class's number, which it is given if it has none.
func (c *catalog) number(class dedup.Class) uint32 {
	// Traffic has few classes, and comparing is cheaper than encoding.
	for _, number := range c.lately {
		if number != 0 && c.classes[number].Equal(&class) {
			return number
		}
	}
	encoded := string(dedup.Encode(new(class)))
	number := c.numbers[encoded]
	if number == 0 {
		number = uint32(len(c.classes))
		c.classes, c.counts, c.numbers[encoded] = append(c.classes, class), append(c.counts, 0), number
	}
	copy(c.lately[1:], c.lately[:])
	c.lately[0] = number
	return number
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
