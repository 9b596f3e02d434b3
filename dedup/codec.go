package dedup

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

var (
	buffers    = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	encoder, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.UserBufferEncMode()
	// Header values and paths are stored as received, which need not be UTF-8.
	decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32}.DecMode()
)

// Encode returns a record as stores keep it: CBOR, then a CRC-32C of that.
func Encode[T any](record *T) []byte {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	EncodeTo(buffer, record)
	return bytes.Clone(buffer.Bytes())
}

// EncodeTo adds to buffer what [Encode] returns.
func EncodeTo[T any](buffer *bytes.Buffer, record *T) {
	start := buffer.Len()
	if err := encoder.MarshalToBuffer(record, buffer); err != nil {
		panic(err) // records are plain data, which always encodes
	}
	buffer.Write(binary.BigEndian.AppendUint32(buffer.AvailableBuffer(), crc32.Checksum(buffer.Bytes()[start:], castagnoli)))
}

// Decode is the inverse of [Encode]. Its errors are [ErrDamaged]. The record
// shares no memory with data.
func Decode[T any](data []byte, record *T) error {
	end := len(data) - crc32.Size
	if end < 0 || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return fmt.Errorf("%w: a record fails its checksum", ErrDamaged)
	}
	if err := decoder.Unmarshal(data[:end], record); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}

// CheckFormat refuses a store or a file that a newer build wrote.
func CheckFormat(what string, found, known int) error {
	if found > known {
		return fmt.Errorf("%s has format version %d, and this build reads up to %d; use a newer build", what, found, known)
	}
	return nil
}
