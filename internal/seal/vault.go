package seal

import (
	"crypto/rand"
	"fmt"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

// Vault is the part of an event that erasure destroys. Without it, the payload
// and the saved responses are noise.
type Vault struct {
	_ struct{} `cbor:",toarray"`

	// Index is a hash of the external id, if there is one.
	Index []byte
	// Sealed holds the event's own key and its external id.
	Sealed []byte
}

// NewVault makes an event's own key, and wraps it under [Keys.CurrentID].
func (k Keys) NewVault(owner Owner, externalID string) (Vault, Sealer) {
	secret := make([]byte, keyBytes)
	_, _ = rand.Read(secret) // never fails
	vault := Vault{Sealed: append(secret, event.Clip(externalID, MaxExternalIDBytes)...)}
	master := k.current()
	if externalID != "" {
		vault.Index = master.hash(externalID)
	}
	if master.id != "" {
		vault.Sealed = newSealer(master.wrap, owner).Seal(forVault, vault.Sealed)
	}
	return vault, newSealer(secret, owner)
}

// Contents are what a vault holds.
type Contents struct {
	ExternalID string

	owner  Owner
	secret []byte
}

// Sealer opens and seals the event's texts.
func (c Contents) Sealer() Sealer { return newSealer(c.secret, c.owner) }

// OpenVault opens a vault that was wrapped under the key with keyID.
func (k Keys) OpenVault(owner Owner, keyID string, vault Vault) (Contents, error) {
	master, err := k.find(keyID)
	if err != nil {
		return Contents{}, err
	}
	plain := vault.Sealed
	if master.id != "" {
		plain, err = newSealer(master.wrap, owner).Open(forVault, plain)
		if err != nil {
			return Contents{}, err
		}
	}
	if len(plain) < keyBytes {
		return Contents{}, fmt.Errorf("%w: event %s has lost its key", codec.ErrDamaged, owner.ID)
	}
	return Contents{ExternalID: string(plain[keyBytes:]), owner: owner, secret: plain[:keyBytes]}, nil
}
