// Package backup writes a ledger to one file, checks that file, and restores it.
package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Version is the version of the backup format that this build writes.
// docs/stored-data.md describes it.
const Version = 2

// Prefix starts every backup, and its version follows.
const Prefix = "bonafide-backup "

const magic = Prefix + "%d\n"

// entry is one frame of a backup: an event, a setting, or the end.
type entry struct {
	Event   *dedup.Event `cbor:"1,keyasint,omitempty"`
	Vault   seal.Vault   `cbor:"2,keyasint,omitzero"`
	Payload []byte       `cbor:"3,keyasint,omitempty"`
	Setting string       `cbor:"4,keyasint,omitempty"`
	Value   []byte       `cbor:"5,keyasint,omitempty"`
	// Sum is the SHA-256 of every byte before this frame, which is the last.
	Sum []byte `cbor:"6,keyasint,omitempty"`
}

// Info describes a backup.
type Info struct {
	Events  int `json:"events"`
	Pending int `json:"pending"`
	// Damaged counts events whose payload was already unreadable in the store.
	Damaged int `json:"damaged"`
	// Present counts, after a restore, the events that the store already had.
	Present int `json:"already_present"`

	sum    []byte
	keyIDs map[string]bool
}

// Write writes every event that is stored when it starts, each as it stands
// when its turn comes. What is encrypted stays so.
func Write(ctx context.Context, l *dedup.Ledger, to io.Writer) error {
	head, err := l.Head(ctx)
	if err != nil {
		return err
	}
	settings, err := l.Settings(ctx)
	if err != nil {
		return err
	}
	delete(settings, restoringSetting)

	sum := sha256.New()
	out := bufio.NewWriterSize(to, 64<<10)
	summed := io.MultiWriter(out, sum)
	// A bufio.Writer keeps its first error, so Flush reports any that is skipped here.
	write := func(e entry) error {
		frame := codec.Encode(&e)
		_, _ = summed.Write(binary.BigEndian.AppendUint32(nil, uint32(len(frame))))
		_, err := summed.Write(frame)
		return err
	}
	_, _ = fmt.Fprintf(summed, magic, Version)
	for name, value := range settings {
		_ = write(entry{Setting: name, Value: value})
	}
	err = l.EachWithPayload(ctx, dedup.Query{Before: head.Last + 1}, func(e *dedup.Event, sealed []byte) error {
		opened, err := l.Open(ctx, e, sealed)
		if err != nil {
			return err
		}
		return write(entry{Event: opened.Event, Vault: opened.Event.Vault, Payload: opened.Sealed})
	})
	if err != nil {
		return err
	}
	_ = write(entry{Sum: sum.Sum(nil)})
	return out.Flush()
}

// Check reads a backup to its end, and fails unless it is whole.
func Check(from io.Reader) (Info, error) {
	return read(from, func(*entry) error { return nil })
}

func read(from io.Reader, visit func(*entry) error) (Info, error) {
	info := Info{keyIDs: map[string]bool{}}
	sum := sha256.New()
	buffered := bufio.NewReaderSize(from, 64<<10)
	firstLine, _ := buffered.ReadSlice('\n')
	var version int
	if _, err := fmt.Sscanf(string(firstLine), magic, &version); err != nil {
		return info, errors.New("this is not a backup; make one with: caddy bonafide backup FILE (an export is read by replay --file)")
	}
	if err := codec.CheckFormat("the backup", version, Version); err != nil {
		return info, err
	}
	sum.Write(firstLine)
	in := io.TeeReader(buffered, sum)

	var frame bytes.Buffer
	for {
		soFar := sum.Sum(nil)
		var (
			size uint32
			e    entry
		)
		frame.Reset()
		err := binary.Read(in, binary.BigEndian, &size)
		if err == nil {
			// The buffer grows with the bytes that are there, not with a damaged size.
			_, err = io.CopyN(&frame, in, int64(size))
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return info, fmt.Errorf("the backup is truncated after %d events; copy it again, or use another", info.Events)
		}
		if err == nil {
			e, err = decodeEntry(version, frame.Bytes())
		}
		if err != nil {
			return info, fmt.Errorf("the backup cannot be read after %d events: %w", info.Events, err)
		}
		if e.Sum != nil {
			if _, err := buffered.Peek(1); !bytes.Equal(e.Sum, soFar) || err == nil {
				return info, errors.New("the backup fails its checksum; copy it again, or use another")
			}
			info.sum = e.Sum
			return info, nil
		}
		info.count(e.Event)
		if err := visit(&e); err != nil {
			return info, err
		}
	}
}

func decodeEntry(version int, frame []byte) (e entry, err error) {
	if version > 1 {
		err = codec.Decode(frame, &e)
	} else {
		e, err = decodeVersion1(frame)
	}
	if err == nil && e.Event != nil && e.Event.Payload > dedup.PayloadErased {
		err = fmt.Errorf("%w: an event has the unknown payload state %d", dedup.ErrDamaged, e.Event.Payload)
	}
	return e, err
}

func (info *Info) count(e *dedup.Event) {
	if e == nil {
		return
	}
	info.Events++
	info.keyIDs[e.KeyID] = true
	if e.State() == dedup.Pending {
		info.Pending++
	}
	if e.Payload == dedup.PayloadDamaged {
		info.Damaged++
	}
}
