package badgerstore

import (
	"context"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Payloads implements [dedup.Store].
func (s *Store) Payloads(_ context.Context, seqs ...uint64) ([][]byte, error) {
	payloads := make([][]byte, len(seqs))
	return payloads, s.withReader(func(x *index) error {
		return x.view(func(v view) error {
			for i, seq := range seqs {
				r, err := v.record(seq)
				if r != nil {
					payloads[i], err = s.loadPayload(r)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// loadVault gives a record's event its vault, from the log.
func (s *Store) loadVault(r *record) error {
	_, err := s.load(r, 0)
	return err
}

// loadPayload is loadVault, and also returns the sealed payload; nil if it is not there.
func (s *Store) loadPayload(r *record) ([]byte, error) { return s.load(r, r.Location.PayloadBytes) }

func (s *Store) load(r *record, payloadBytes int) ([]byte, error) {
	vaultBytes := r.Location.VaultBytes
	if vaultBytes == 0 {
		return nil, nil
	}
	data, err := s.log.Read(r.Location.At, vaultBytes+payloadBytes)
	if err != nil {
		return nil, err
	}
	if data == nil && payloadBytes > 0 {
		return nil, s.loadVault(r) // cut short, but a commit will see the vault, so a lease must too
	}
	if data == nil || codec.Decode(data[:vaultBytes], &r.Event.Vault) != nil {
		r.Event.Vault = seal.Vault{Sealed: []byte("damaged")} // which opens nothing, and says so
		return nil, nil
	}
	return data[vaultBytes:], nil
}
