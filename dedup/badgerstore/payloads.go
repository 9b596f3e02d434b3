package badgerstore

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const (
	payloadFileName  = "%06d.payloads"
	payloadFileBytes = 32 << 20
)

// payloadFiles hold sealed payloads end to end, and nothing else: an event's
// record says where its own is, and opening it proves that it is whole. In
// Badger's value log, each would cost a key, two copies and a page fault, and
// would count as the process's memory.
type payloadFiles struct {
	dir *directory

	// These belong to the holder of Store.journaling.
	end      dedup.Extent // where the next payload goes
	unsynced map[uint32]*os.File

	syncing sync.Mutex
	failed  error // the kernel tells only one sync of a failed write

	mu   sync.Mutex
	open map[uint32]*os.File
}

func newPayloadFiles(dir *directory) *payloadFiles {
	return &payloadFiles{dir: dir, unsynced: map[uint32]*os.File{}, open: map[uint32]*os.File{}}
}

func (p *payloadFiles) path(number uint32) string {
	return filepath.Join(p.dir.path, fmt.Sprintf(payloadFileName, number))
}

// sizes returns the size of each file, by number.
func (p *payloadFiles) sizes() (map[uint32]int64, error) {
	entries, err := os.ReadDir(p.dir.path)
	sizes := map[uint32]int64{}
	for _, entry := range entries {
		var number uint32
		if _, err := fmt.Sscanf(entry.Name(), payloadFileName, &number); err != nil || entry.Name() != filepath.Base(p.path(number)) {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		sizes[number] = info.Size()
	}
	return sizes, err
}

// resume goes on at the end of the newest file.
func (p *payloadFiles) resume() error {
	sizes, err := p.sizes()
	for number, size := range sizes {
		if number >= p.end.File {
			p.end = dedup.Extent{File: number, Offset: size}
		}
	}
	return err
}

// roll leaves the newest file as it is for good.
func (p *payloadFiles) roll() { p.end = dedup.Extent{File: p.end.File + 1} }

// place finds room in one file for the new payloads of a batch, and tells their events where.
func (p *payloadFiles) place(writes []*dedup.Write) (all dedup.Extent, payloads [][]byte) {
	if p.end.Offset >= payloadFileBytes {
		p.roll()
	}
	all = p.end
	for _, write := range writes {
		if write.Payload != nil && write.After != nil && write.After.Vault.Sealed != nil {
			write.After.Vault.Extent = dedup.Extent{File: p.end.File, Offset: p.end.Offset, Length: int64(len(write.Payload))}
			p.end.Offset += int64(len(write.Payload))
			payloads = append(payloads, write.Payload)
		}
	}
	all.Length = p.end.Offset - all.Offset
	return all, payloads
}

func (p *payloadFiles) file(number uint32, flag int) (_ *os.File, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	file := p.open[number]
	if file == nil {
		if file, err = os.OpenFile(p.path(number), os.O_RDWR|flag, 0o600); err == nil {
			p.open[number] = file
		}
	}
	return file, err
}

// write puts payloads at an extent. They are durable after the next sync.
func (p *payloadFiles) write(at dedup.Extent, payloads ...[]byte) error {
	if at.Length == 0 {
		return nil
	}
	file, err := p.file(at.File, os.O_CREATE)
	if err != nil {
		return err
	}
	p.unsynced[at.File] = file
	for _, payload := range payloads {
		if _, err := file.WriteAt(payload, at.Offset); err != nil {
			return err
		}
		at.Offset += int64(len(payload))
	}
	return nil
}

// syncLater returns a function that makes durable what has been written so far. It may run beside later writes.
func (p *payloadFiles) syncLater() func() error {
	files := p.unsynced
	p.unsynced = map[uint32]*os.File{}
	return func() error {
		p.syncing.Lock()
		defer p.syncing.Unlock()
		for _, file := range files {
			p.failed = cmp.Or(p.failed, syncData(file))
		}
		return cmp.Or(p.failed, p.dir.syncEntries())
	}
}

// read returns the bytes of an extent, or nil if they are not all there.
func (p *payloadFiles) read(at dedup.Extent) ([]byte, error) {
	if at.Length == 0 {
		return nil, nil
	}
	payload := make([]byte, at.Length)
	file, err := p.file(at.File, 0)
	if err == nil {
		_, err = file.ReadAt(payload, at.Offset)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return nil, nil // which fails to open, like any other damage
	}
	return payload, err
}

// remove deletes a file that nobody reads any more.
func (p *payloadFiles) remove(number uint32) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.open[number].Close() // it was synced, if it is open at all
	delete(p.open, number)
	return os.Remove(p.path(number))
}

func (p *payloadFiles) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, file := range p.open {
		_ = file.Close() // the journal has whatever was not synced
	}
}
