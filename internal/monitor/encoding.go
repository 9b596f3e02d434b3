package monitor

import (
	"maps"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// These records are maps in memory, so that an event costs the same however many
// endpoints there are. In the store, which nodes of other versions share, they are lists.

func (u secretUses) MarshalCBOR() ([]byte, error) {
	var list []SecretUse
	for _, endpoint := range slices.Sorted(maps.Keys(u)) {
		list = append(list, u[endpoint]...)
	}
	return codec.Marshal(&list), nil
}

func (u *secretUses) UnmarshalCBOR(data []byte) error {
	var list []SecretUse
	_, err := codec.UnmarshalFirst(data, &list)
	for _, use := range list {
		*u.of(use.Endpoint, use.Fingerprint, use.FirstSeen) = use
	}
	return err
}

func (t tallies) MarshalCBOR() ([]byte, error) {
	list := slices.Collect(maps.Values(t))
	return codec.Marshal(&list), nil
}

func (t *tallies) UnmarshalCBOR(data []byte) error {
	var list []Tally
	_, err := codec.UnmarshalFirst(data, &list)
	for _, tally := range list {
		t.add(tally)
	}
	return err
}

type storedRefusals struct {
	Groups []refusalGroup `cbor:"1,keyasint"`
}

func (r refusals) MarshalCBOR() ([]byte, error) {
	return codec.Marshal(&storedRefusals{Groups: r.newestFirst()}), nil
}

func (r *refusals) UnmarshalCBOR(data []byte) error {
	var stored storedRefusals
	_, err := codec.UnmarshalFirst(data, &stored)
	for _, group := range stored.Groups {
		r.add(group)
	}
	return err
}
