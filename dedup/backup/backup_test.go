package backup

import (
	"bytes"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// FuzzBackup checks that nothing but a whole backup passes, and that nothing panics.
func FuzzBackup(f *testing.F) {
	f.Add([]byte("bonafide-backup 1\n\xff\xff\xff\xff"), codec.Encode(&entry{Event: &dedup.Event{ID: "a"}}))
	f.Add([]byte("bonafide-backup 1\n"), codec.Encode(&entry{Sum: []byte("wrong")}))
	f.Fuzz(func(t *testing.T, start, frame []byte) {
		input := append(append(start, 0, 0, byte(len(frame)>>8), byte(len(frame))), frame...)
		if _, err := Check(bytes.NewReader(input)); err == nil {
			t.Fatal("took a backup that has no valid checksum")
		}
	})
}
