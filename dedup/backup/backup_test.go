package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/internal/positional"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// file returns a backup of one record. Its checksums are right, so that the record reaches the decoder.
func file(version int, record []byte) []byte {
	framed := func(data, frame []byte) []byte {
		return append(binary.BigEndian.AppendUint32(data, uint32(len(frame))), frame...)
	}
	crc := crc32.Checksum(record, crc32.MakeTable(crc32.Castagnoli))
	data := framed(fmt.Appendf(nil, magic, version), binary.BigEndian.AppendUint32(slices.Clip(record), crc))
	sum := sha256.Sum256(data)
	if version == 1 {
		return framed(data, codec.Encode(&positionalEntry{Sum: sum[:]}))
	}
	return framed(data, codec.Encode(&entry{Sum: sum[:]}))
}

func TestARecordThatNoStoreHasIsRefused(t *testing.T) {
	for state, sound := range map[dedup.PayloadState]bool{dedup.PayloadErased: true, dedup.PayloadForgotten: false, 200: false} {
		info, err := Check(bytes.NewReader(file(Version, codec.Marshal(&entry{Event: &dedup.Event{ID: "a", Payload: state}}))))
		if (err == nil && info.Events == 1) != sound {
			t.Errorf("with payload state %d: %+v, %v", state, info, err)
		}
	}
}

// FuzzBackup checks that a backup passes exactly if its record is sound and it is whole, and that nothing panics.
func FuzzBackup(f *testing.F) {
	pending := &dedup.Event{ID: "a", Deliveries: []dedup.Delivery{{Destination: "app", State: dedup.Pending}}}
	f.Add(false, codec.Marshal(&entry{Event: pending, Payload: []byte("sealed")}), uint(40))
	f.Add(false, codec.Marshal(&entry{Setting: "name", Value: []byte("value")}), uint(3))
	f.Add(false, codec.Marshal(&entry{Sum: []byte("wrong")}), uint(0))
	f.Add(true, codec.Marshal(&positionalEntry{Event: new(positional.Event)}), uint(20))
	f.Add(true, []byte("\xff\xff"), uint(0))
	f.Fuzz(func(t *testing.T, first bool, record []byte, at uint) {
		version := Version
		if first {
			version = 1
		}
		whole := file(version, record)
		_, err := Check(bytes.NewReader(whole))
		start := len(fmt.Sprintf(magic, version)) + 4
		end := start + len(record) + crc32.Size
		decoded, decodeErr := decodeEntry(version, whole[start:end])
		if sound := decodeErr == nil && decoded.Sum == nil; sound != (err == nil) {
			t.Fatalf("a record that decodes as %+v, %v gave %v", decoded, decodeErr, err)
		}
		if err != nil {
			return
		}
		if decoded.Event != nil && decoded.Event.Payload.String() == "forgotten" {
			t.Fatal("took an event that would remove itself")
		}

		at %= uint(len(whole))
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		other := file(version, append(slices.Clip(record), 0))
		for what, bad := range map[string][]byte{
			"cut": whole[:at], "flipped": flipped, "with more after it": append(slices.Clip(whole), 0),
			"with another's checksum": slices.Concat(whole[:end], other[end+1:]),
		} {
			if _, err := Check(bytes.NewReader(bad)); err == nil {
				t.Fatalf("took a backup %s, at %d", what, at)
			}
		}
	})
}
