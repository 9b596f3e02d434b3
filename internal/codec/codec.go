// Package codec encodes the records of stores and backups: CBOR, then a checksum.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/fxamacker/cbor/v2"
)

// ErrDamaged means that stored bytes are not those that were written.
var ErrDamaged = errors.New("stored data is damaged")

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	encoder, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	// Header values and paths are stored as received, which need not be UTF-8.
	decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32}.DecMode()
)

// Marshal returns a record's CBOR alone, for a place that has its own check.
func Marshal[T any](record *T) []byte {
	data, err := encoder.Marshal(record)
	if err != nil {
		panic(err) // records are plain data, which always encodes
	}
	return data
}

// UnmarshalFirst reads what [Marshal] returned from the start of data, and
// returns the rest. Its errors are [ErrDamaged].
func UnmarshalFirst[T any](data []byte, record *T) (rest []byte, err error) {
	rest, err = decoder.UnmarshalFirst(data, record)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return rest, nil
}

// Encode returns a record as stores keep it: CBOR, then a CRC-32C of that.
func Encode[T any](record *T) []byte {
	data := Marshal(record)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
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
