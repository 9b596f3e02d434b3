package gateway

import (
	"context"
	"path/filepath"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/pgstore"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
)

// Location is where a store is. Locations are equal if they open the same way.
type Location struct {
	health.StoreName

	dsn string
}

// Badger returns the location of a directory.
func Badger(dir string) (Location, error) {
	dir, err := filepath.Abs(dir)
	return Location{StoreName: health.StoreName{Kind: "badger", Name: dir}}, err
}

// Postgres returns the location of a database.
func Postgres(dsn string) (Location, error) {
	name, err := pgstore.Describe(dsn)
	return Location{StoreName: health.StoreName{Kind: "postgres", Name: name}, dsn: dsn}, err
}

// open uses options only for Badger.
func (l Location) open(ctx context.Context, options badgerstore.Options) (dedup.Store, error) {
	if l.dsn != "" {
		return pgstore.Open(ctx, l.dsn)
	}
	options.Dir = l.Name
	return badgerstore.Open(ctx, options)
}
