package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a throwaway PostgreSQL server, made from the installed binaries.
type Postgres struct {
	server       *Process
	bin, dir     string
	address      string
	runAsCommand []string
	settings     []string
}

// StartPostgres makes a new cluster and starts it, with settings such as "fsync=off".
func StartPostgres(settings ...string) (_ *Postgres, err error) {
	p := &Postgres{address: FreeAddress(), settings: settings}
	candidates, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps it off the PATH
	if onPath, err := exec.LookPath("initdb"); err == nil {
		candidates = append(candidates, onPath)
	}
	if len(candidates) == 0 {
		return nil, fmt.Errorf("PostgreSQL is %w", ErrMissing)
	}
	p.bin = filepath.Dir(candidates[len(candidates)-1])
	p.dir, err = os.MkdirTemp("", "bonafide-postgres-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Remove()
		}
	}()
	if os.Geteuid() == 0 { // which PostgreSQL refuses to run as
		p.runAsCommand = []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"}
		if _, err := Run("/", "chown", "nobody", p.dir); err != nil {
			return nil, err
		}
	}
	if _, err := Run(p.dir, p.command("initdb", "--auth=trust", "--username=postgres", "--no-sync", "--no-locale", "--encoding=UTF8")...); err != nil {
		return nil, err
	}
	return p, p.Start()
}

func (p *Postgres) command(name string, args ...string) []string {
	return append(append(p.runAsCommand, filepath.Join(p.bin, name), "-D", filepath.Join(p.dir, "data")), args...)
}

// Start starts the server again after Crash.
func (p *Postgres) Start() (err error) {
	command := p.command("postgres", "-h", "127.0.0.1", "-p", Port(p.address), "-k", "", "-N", "300")
	for _, setting := range p.settings {
		command = append(command, "-c", setting)
	}
	p.server, err = Start(Command(p.dir, nil, command...), "")
	if err != nil {
		return err
	}
	return p.server.Await(func() bool { return Exec(p.dsn("postgres"), "SELECT") == nil })
}

// Crash stops the server without a checkpoint.
func (p *Postgres) Crash() { p.server.Signal(syscall.SIGQUIT) }

// Remove stops the server and deletes its data. It may be called on nil.
func (p *Postgres) Remove() {
	if p == nil {
		return
	}
	if p.server != nil {
		p.Crash()
	}
	_ = os.RemoveAll(p.dir)
}

func (p *Postgres) dsn(database string) string {
	return "postgres://postgres@" + p.address + "/" + database + "?sslmode=disable"
}

// NewDatabase returns the connection string of a new, empty database.
func (p *Postgres) NewDatabase() (string, error) {
	name := "db_" + strings.ToLower(rand.Text()[:10])
	return p.dsn(name), Exec(p.dsn("postgres"), "CREATE DATABASE "+name)
}

// Exec runs SQL on a database.
func Exec(dsn, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// Value returns the one value that a query selects.
func Value[T any](dsn, sql string) (value T, err error) {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return value, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, sql, pgx.QueryExecModeSimpleProtocol).Scan(&value)
	return value, err
}
