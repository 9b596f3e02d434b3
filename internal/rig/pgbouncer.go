package rig

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

const bouncerConfig = `[databases]
* = host=127.0.0.1 port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
`

// StartBouncer starts PgBouncer in transaction mode, with so many server connections,
// in front of one of p's databases. It returns the connection string that goes through it.
func (p *Postgres) StartBouncer(dsn string, connections int) (*Process, string, error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer") // which is not on every user's PATH
	}
	if err != nil {
		return nil, "", fmt.Errorf("PgBouncer is %w", ErrMissing)
	}
	pooled, err := url.Parse(dsn)
	if err != nil {
		return nil, "", err
	}
	pooled.Host = FreeAddress()
	config := filepath.Join(p.dir, "pgbouncer-"+pooled.Port()+".ini")
	if err := os.WriteFile(config, fmt.Appendf(nil, bouncerConfig, Port(p.address), pooled.Port(), connections), 0o644); err != nil {
		return nil, "", err
	}
	bouncer, err := Start(Command(p.dir, nil, slices.Concat(p.runAsCommand, []string{program, config})...), pooled.Host)
	return bouncer, pooled.String(), err
}
