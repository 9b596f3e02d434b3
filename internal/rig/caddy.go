package rig

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Build builds the checkout's Caddy into dir.
func Build(dir string, flags ...string) (binary string, err error) {
	binary = filepath.Join(dir, "caddy")
	_, err = Run(Path(), slices.Concat([]string{"go", "build"}, flags, []string{"-o", binary, "./cmd/caddy"})...)
	return binary, err
}

// Caddy is one installation of the built binary, with its own ports and data.
type Caddy struct {
	*Process
	Binary, Dir string
	// Address is for its site, and Admin for its admin endpoint.
	Address, Admin string
	// Env is for the server and for commands.
	Env []string
	// CommandEnv is added for commands.
	CommandEnv []string
	// Wrapper is a command, such as strace, to run the server under.
	Wrapper []string
}

// NewCaddy returns an installation in dir, not yet started.
func NewCaddy(binary, dir string, env ...string) *Caddy {
	c := &Caddy{Binary: binary, Dir: dir, Address: FreeAddress(), Admin: FreeAddress()}
	c.Env = append([]string{"XDG_DATA_HOME=" + dir, "XDG_CONFIG_HOME=" + dir, "HOME=" + dir, "CADDY_ADMIN=" + c.Admin}, env...)
	return c
}

// StoreDir is the default store's directory.
func (c *Caddy) StoreDir() string { return filepath.Join(c.Dir, "caddy", "bonafide") }

// Configure writes the Caddyfile: global options, and the directives of a site at
// Address. With "TLS" in place of a first directive, the site is HTTPS.
func (c *Caddy) Configure(global, site string) error {
	address := "http://:" + Port(c.Address)
	if rest, secure := strings.CutPrefix(site, "TLS\n"); secure {
		address = "https://localhost:" + Port(c.Address)
		site = "tls internal\n" + rest
	}
	text := "{\ndefault_bind 127.0.0.1\nskip_install_trust\nauto_https disable_redirects\n" + global + "\n}\n" + address + " {\n" + site + "\n}\n"
	return os.WriteFile(filepath.Join(c.Dir, "Caddyfile"), []byte(text), 0o600)
}

// Start runs the server on its Caddyfile, or with the given arguments.
func (c *Caddy) Start(args ...string) (err error) {
	command := slices.Concat(c.Wrapper, []string{c.Binary, "run"}, args)
	c.Process, err = Start(Command(c.Dir, c.Env, command...), "")
	if err != nil {
		return err
	}
	return c.Await(func() bool { return strings.Contains(c.Output(), "serving initial configuration") })
}

// Command returns a command of the binary, for this installation.
func (c *Caddy) Command(args ...string) *exec.Cmd {
	return Command(c.Dir, slices.Concat(c.Env, c.CommandEnv), append([]string{c.Binary}, args...)...)
}

// Do runs a command of the binary, and returns its stdout. An error holds its stderr.
func (c *Caddy) Do(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := c.Command(args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = errors.New(strings.Join(args, " ") + ": " + err.Error() + ": " + stderr.String())
	}
	if args[0] == "reload" {
		err = errors.Join(err, c.AwaitOldListeners())
	}
	return string(stdout), err
}
