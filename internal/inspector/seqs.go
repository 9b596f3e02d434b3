package inspector

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
)

var errDamagedPreview = badInput(errors.New("the preview's list of events is damaged; preview it again"))

// packSeqs writes ascending seqs as their differences, so that a form holds them in little over a byte each.
func packSeqs(seqs []uint64) string {
	var packed []byte
	var last uint64
	for _, seq := range seqs {
		packed = binary.AppendUvarint(packed, seq-last)
		last = seq
	}
	return base64.RawURLEncoding.EncodeToString(packed)
}

// unpackSeqs refuses an empty list, which would select all.
func unpackSeqs(text string) (seqs []uint64, err error) {
	packed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(packed) == 0 {
		return nil, errDamagedPreview
	}
	var last uint64
	for len(packed) > 0 {
		step, size := binary.Uvarint(packed)
		if size <= 0 {
			return nil, errDamagedPreview
		}
		last += step
		seqs = append(seqs, last)
		packed = packed[size:]
	}
	return seqs, nil
}
