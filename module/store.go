package module

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/certmagic"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
)

// storeFolder is the name of the default store's directory.
const storeFolder = "bonafide"

// Store names one store. {env.*} and {file.*} are resolved.
type Store struct {
	// A directory, which only this process may use.
	Badger string `json:"badger,omitempty"`

	// A PostgreSQL connection string. Several nodes may share the database.
	Postgres string `json:"postgres,omitempty"`
}

func (s *Store) location(ctx caddy.Context) (gateway.Location, error) {
	switch {
	case s == nil || *s == Store{}:
		return gateway.Badger(defaultDir(ctx))
	case s.Badger != "" && s.Postgres != "":
		return gateway.Location{}, errors.New("name either badger or postgres")
	case s.Postgres != "":
		return gateway.Postgres(resolve(s.Postgres))
	}
	dir, err := resolvePath(s.Badger)
	if err != nil {
		return gateway.Location{}, err
	}
	return gateway.Badger(dir)
}

// defaultDir is beside Caddy's certificates, since whoever moved those to a volume
// wants the events there too. A store in an earlier default place stays in use,
// as an empty one would strand its backlog and forget its ids.
func defaultDir(ctx caddy.Context) string {
	inDataDir := filepath.Join(caddy.AppDataDir(), storeFolder)
	preferred := inDataDir
	if files, onDisk := ctx.Storage().(*certmagic.FileStorage); onDisk {
		preferred = filepath.Join(files.Path, storeFolder)
	}
	candidates := []string{preferred, inDataDir}
	// A unit with XDG_DATA_HOME=/var/lib kept it in /var/lib/caddy, which is the packaged user's home.
	home := os.Getenv("HOME")
	inHome := filepath.Join(home, storeFolder)
	if filepath.Base(home) == "caddy" && os.Getenv("XDG_DATA_HOME") == "" && badgerstore.Exists(inHome) {
		candidates = append(candidates, inHome)
	}
	for _, dir := range candidates {
		if hasFiles(dir) {
			return dir
		}
	}
	return preferred
}

func hasFiles(dir string) bool {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrPermission) {
		_, err = os.Stat(dir) // a store that may not be read must not be passed over in silence
		return err == nil
	}
	return len(entries) > 0
}
