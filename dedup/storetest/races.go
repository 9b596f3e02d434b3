package storetest

import (
	"bytes"
	"context"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/backup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// interrupted is a store where something happens between a listing and the reading of its payloads.
type interrupted struct {
	dedup.Store
	meanwhile func()
}

func (s *interrupted) Payloads(ctx context.Context, seqs ...uint64) ([][]byte, error) {
	s.meanwhile()
	s.meanwhile = func() {}
	return s.Store.Payloads(ctx, seqs...)
}

func backupCrossesErasure(f *Fixture) {
	ctx := f.Context()
	for _, id := range []string{"erased", "pruned", "replaced", "kept"} {
		f.Add(Arrival(id, "env_"+id))
	}
	err := f.Discard(ctx, dedup.Query{IDs: []string{"pruned", "replaced"}}, time.Now(), func(string) {})
	f.OK(err)
	racing, err := dedup.NewLedger(ctx, &interrupted{Store: f.Store, meanwhile: func() {
		f.OK(f.Erase(ctx, f.seqs("erased"), time.Now()))
		_, _, err := f.Prune(ctx, time.Hour, time.Now().Add(day))
		f.OK(err)
		f.Add(Arrival("replaced", "env_replaced"))
	}}, seal.Keys{})
	f.OK(err)
	var saved bytes.Buffer
	f.OK(backup.Write(ctx, racing, &saved))

	restored := NewFixture(f.T, f.backend)
	_, err = backup.Restore(ctx, restored.Ledger, bytes.NewReader(saved.Bytes()), false)
	f.OK(err)
	f.Equal("a retry of the erased event", restored.Add(Arrival("erased", "env_erased")), dedup.Done)
	for id, want := range map[string]string{"erased": "erased", "pruned": "pruned", "replaced": "held", "kept": "held"} {
		f.Equal("the payload of "+id, restored.Get(id).Payload, want)
	}
	f.Equal("the new copy's body", restored.Body("replaced"), f.Body("replaced"))
}
