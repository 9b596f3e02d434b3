package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"fmt"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// Sealer encrypts under one key, and binds each text to its event and purpose.
type Sealer struct {
	aead  cipher.AEAD
	owner Owner
}

// Owner is the event that a sealed text belongs to.
type Owner struct {
	Endpoint string
	ID       string
}

// Purpose keeps one kind of sealed text from being passed off as another.
type Purpose string

// Stored texts are bound to these values.
const (
	forVault    Purpose = "v"
	ForPayload  Purpose = "p"
	ForResponse Purpose = "r"
)

func newSealer(secret []byte, owner Owner) Sealer {
	// Neither fails for a key of keyBytes.
	block, _ := aes.NewCipher(secret)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return Sealer{aead: aead, owner: owner}
}

func (s Sealer) binding(purpose Purpose) []byte {
	return []byte(string(purpose) + s.owner.Endpoint + "\x00" + s.owner.ID)
}

// Seal returns a random nonce, the parts encrypted as one text, and its tag.
func (s Sealer) Seal(purpose Purpose, parts ...[]byte) []byte {
	size := s.aead.Overhead()
	for _, part := range parts {
		size += len(part)
	}
	plain := make([]byte, 0, size)
	for _, part := range parts {
		plain = append(plain, part...)
	}
	return s.aead.Seal(plain[:0], nil, plain, s.binding(purpose))
}

// Open is the inverse of [Sealer.Seal]. Its error is [codec.ErrDamaged].
func (s Sealer) Open(purpose Purpose, sealed []byte) ([]byte, error) {
	plain, err := s.aead.Open(nil, nil, sealed, s.binding(purpose))
	if err != nil {
		return nil, fmt.Errorf("%w: event %s fails its integrity check", codec.ErrDamaged, s.owner.ID)
	}
	return plain, nil
}
