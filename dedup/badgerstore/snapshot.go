package badgerstore

import (
	"errors"
	"fmt"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// snapshot returns the writes that save what has changed in the catalog since
// the last snapshot, each class before any block that uses it.
func (c *catalog) snapshot() (steps []func(*writer)) {
	defer clear(c.changed)
	if c.rebuilt {
		return nil
	}
	for ; c.savedClasses < len(c.classes); c.savedClasses++ {
		key, class := numberKey(tableClass, uint64(c.savedClasses)), c.classes[c.savedClasses]
		steps = append(steps, func(w *writer) { w.set(key, dedup.Encode(&class)) })
	}
	for number := range c.changed {
		if key, b := numberKey(tableBlock, number), c.block(number); b == nil {
			steps = append(steps, func(w *writer) { w.delete(key) })
		} else {
			b = new(*b)
			steps = append(steps, func(w *writer) { w.set(key, dedup.Encode(b)) })
		}
	}
	head := c.head
	return append(steps, func(w *writer) { w.set(headKey, dedup.Encode(&head)) })
}

var errClassMissing = fmt.Errorf("%w: a class is missing from the catalog", dedup.ErrDamaged)

// loadCatalog reads the saved catalog into an empty one. Its error may be [dedup.ErrDamaged].
func (r reader) loadCatalog(c *catalog) error {
	err := r.scan([]byte{tableClass}, func(key, value []byte) error {
		var class dedup.Class
		if err := dedup.Decode(value, &class); err != nil {
			return err
		}
		if uint64(c.number(class)) != lastNumber(key) {
			return errClassMissing
		}
		return nil
	})
	err = errors.Join(err, r.scan([]byte{tableBlock}, func(key, value []byte) error {
		b := new(block)
		if err := dedup.Decode(value, b); err != nil {
			return err
		}
		for i, class := range &b.Classes {
			if int(class) >= len(c.classes) {
				return errClassMissing
			}
			if c.counts[class]++; class != 0 {
				c.head = lastNumber(key)*blockSeqs + uint64(i)
			}
		}
		c.setBlock(lastNumber(key), b)
		return nil
	}))
	c.savedClasses = len(c.classes)
	c.rebuildHints()
	return err
}

// rebuildCatalog makes the catalog again from the events' own records.
func (s *Store) rebuildCatalog() error {
	s.catalog = newCatalog()
	s.catalog.rebuilt = true
	return s.read(func(r reader) error {
		file := func(key, _ []byte) error {
			if e, _ := r.stored(lastNumber(key)); e != nil {
				s.catalog.file(e.Seq, e)
			}
			return nil // the count of events shows any that is unreadable
		}
		return errors.Join(r.scan([]byte{tableEvent}, file), r.scan([]byte{tableVault}, file))
	})
}
