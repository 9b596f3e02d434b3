package backup

import (
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/internal/positional"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// positionalEntry is an [entry] of backup 1.
type positionalEntry struct {
	_ struct{} `cbor:",toarray"`

	Event   *positional.Event
	Vault   seal.Vault
	Payload []byte
	Setting string
	Value   []byte
	Sum     []byte
}

func decodeVersion1(frame []byte) (entry, error) {
	var p positionalEntry
	err := codec.Decode(frame, &p)
	return entry{Event: p.Event.Event(), Vault: p.Vault, Payload: p.Payload, Setting: p.Setting, Value: p.Value, Sum: p.Sum}, err
}
