//go:build unix

package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func TestWhoCanReadRootsFile(t *testing.T) {
	if os.Geteuid() != rootID {
		rig.Require(t, fmt.Errorf("the right to give a file away is %w", rig.ErrMissing))
	}
	daemon, err := user.LookupGroup("daemon")
	rig.Require(t, err)
	const missing = "no-such-group"
	for name, c := range map[string]struct {
		uid, gid    int
		mode        fs.FileMode
		group, want string
		exists      bool
		rootOnly    bool
	}{
		"a package's folder":          {mode: 0o755, group: "daemon", want: "0:" + daemon.Gid + " 640"},
		"the service's own folder":    {uid: 700, gid: 701, mode: 0o700, group: missing, want: "700:701 600"},
		"a folder closed to others":   {gid: 701, mode: 0o750, group: missing, want: "0:701 640"},
		"an open folder with a group": {gid: 701, mode: 0o775, group: missing, want: "0:701 600", rootOnly: true},
		"no sign of a service":        {mode: 0o755, group: missing, want: "0:0 600", rootOnly: true},
		"a file that is replaced":     {mode: 0o755, group: "daemon", exists: true, want: "702:703 400"},
	} {
		folder := t.TempDir()
		path := filepath.Join(folder, "secrets")
		rig.Require(t, errors.Join(os.Chown(folder, c.uid, c.gid), os.Chmod(folder, c.mode)))
		if c.exists {
			rig.Require(t, errors.Join(os.WriteFile(path, nil, 0o400), os.Chown(path, 702, 703)))
		}
		f, err := Create(path)
		rig.Require(t, err)
		rig.Require(t, errors.Join(f.ShareWith(c.group), f.Commit()))

		info, err := os.Stat(path)
		rig.Require(t, err)
		uid, gid := ownerOf(info)
		got := fmt.Sprintf("%d:%d %o", uid, gid, info.Mode().Perm())
		if got != c.want || RootOnly(info) != c.rootOnly {
			t.Errorf("%s: got %s, root only %t; want %s, %t", name, got, RootOnly(info), c.want, c.rootOnly)
		}
	}
}
