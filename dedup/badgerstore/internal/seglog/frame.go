package seglog

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"iter"
)

// A frame is a header and three parts. The header is the magic, each part's
// length and CRC-32C, and a CRC-32C of all that and of the frame's own position.
// So after a bad stretch the next frame can be found, and no stray copy of one passes.
const (
	magic       = "\xbfLOG"
	headerBytes = len(magic) + 3*8 + 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Frame is one entry of the log. Its vault can later be wiped, and the rest stays valid.
type Frame struct{ Record, Vault, Payload []byte }

func (f Frame) parts() [3][]byte { return [3][]byte{f.Record, f.Vault, f.Payload} }

func (f Frame) size() int64 {
	return int64(headerBytes + len(f.Record) + len(f.Vault) + len(f.Payload))
}

// Position is a point in the log.
type Position struct {
	_ struct{} `cbor:",toarray"`

	Segment uint32
	Offset  int64
}

// Compare orders positions.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Segment, other.Segment), cmp.Compare(p.Offset, other.Offset))
}

// Location is where a frame's vault is. Its payload follows.
type Location struct {
	_ struct{} `cbor:",toarray"`

	At                       Position
	VaultBytes, PayloadBytes int
}

func (f Frame) locate(start Position) Location {
	start.Offset += int64(headerBytes + len(f.Record))
	return Location{At: start, VaultBytes: len(f.Vault), PayloadBytes: len(f.Payload)}
}

func (f Frame) header(at Position) []byte {
	header := append(make([]byte, 0, headerBytes), magic...)
	for _, part := range f.parts() {
		header = binary.BigEndian.AppendUint32(header, uint32(len(part)))
		header = binary.BigEndian.AppendUint32(header, crc32.Checksum(part, castagnoli))
	}
	return binary.BigEndian.AppendUint32(header, headerSum(header, at))
}

func headerSum(fields []byte, at Position) uint32 {
	return crc32.Update(at.Segment<<27^uint32(at.Offset), castagnoli, fields)
}

// stretch is one frame, or the bytes between two.
type stretch struct {
	Frame
	start Position
	size  int64
	// These say which parts pass their checksums. None does between frames.
	recordOK, vaultOK, payloadOK bool
}

// stretches splits data, which lies at start.
func stretches(data []byte, start Position) iter.Seq[stretch] {
	return func(yield func(stretch) bool) {
		for len(data) > 0 {
			s, found := readFrame(data, start)
			if !found {
				s = stretch{start: start, size: distanceToFrame(data, start)}
			}
			if !yield(s) {
				return
			}
			data = data[s.size:]
			start.Offset += s.size
		}
	}
}

func readFrame(data []byte, at Position) (s stretch, found bool) {
	const sumAt = headerBytes - 4
	if len(data) < headerBytes || binary.BigEndian.Uint32(data[sumAt:]) != headerSum(data[:sumAt], at) || string(data[:len(magic)]) != magic {
		return s, false
	}
	var (
		parts [3][]byte
		sound [3]bool
	)
	rest := data[headerBytes:]
	for i := range parts {
		fields := data[len(magic)+8*i:]
		length := int64(binary.BigEndian.Uint32(fields))
		if length > int64(len(rest)) {
			return s, false
		}
		parts[i] = rest[:length:length]
		rest = rest[length:]
		sound[i] = crc32.Checksum(parts[i], castagnoli) == binary.BigEndian.Uint32(fields[4:])
	}
	frame := Frame{Record: parts[0], Vault: parts[1], Payload: parts[2]}
	return stretch{Frame: frame, start: at, size: frame.size(), recordOK: sound[0], vaultOK: sound[1], payloadOK: sound[2]}, true
}

// distanceToFrame returns how far into data the next frame begins, or else its length.
func distanceToFrame(data []byte, start Position) int64 {
	skipped := 0
	for {
		skipped++
		i := bytes.Index(data[skipped:], []byte(magic))
		if i < 0 {
			return int64(len(data))
		}
		skipped += i
		if _, found := readFrame(data[skipped:], Position{Segment: start.Segment, Offset: start.Offset + int64(skipped)}); found {
			return int64(skipped)
		}
	}
}
