//go:build unix

package account

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

func TestRootsNewSecretFileGoesToTheGatewaysUser(t *testing.T) {
	if os.Geteuid() != 0 {
		rig.Require(t, fmt.Errorf("the right to give a file away is %w", rig.ErrMissing))
	}
	const gatewayUser = 700
	folder := t.TempDir()
	rig.Require(t, os.Chown(folder, gatewayUser, gatewayUser))
	secret, _ := signature.Generate()

	file, err := PrepareSecretFile(filepath.Join(folder, "secrets"))
	rig.Require(t, err)
	defer file.Close()
	rig.Require(t, file.Save(secret, Change{}, time.Now()))

	info, err := os.Stat(file.Path())
	rig.Require(t, err)
	owner := info.Sys().(*syscall.Stat_t).Uid
	if owner != gatewayUser || info.Mode()&0o007 != 0 || file.RootOnly() {
		t.Errorf("the file has owner %d and mode %s", owner, info.Mode())
	}
}
