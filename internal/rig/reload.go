package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// Reload loads the Caddyfile as "caddy reload --force" does, without the cost of starting the binary.
func (c *Caddy) Reload() error {
	return errors.Join(c.load(), c.AwaitOldListeners())
}

func (c *Caddy) load() error {
	caddyfile, err := os.Open(filepath.Join(c.Dir, "Caddyfile"))
	if err != nil {
		return err
	}
	defer caddyfile.Close()
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, "http://"+c.Admin+"/load", caddyfile)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "text/caddyfile")
	request.Header.Set("Cache-Control", "must-revalidate")
	request.Close = true
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	var refusal struct{ Error string }
	if err := json.NewDecoder(response.Body).Decode(&refusal); err != nil {
		return fmt.Errorf("reload: %s: %w", response.Status, err)
	}
	return errors.New("reload: " + refusal.Error)
}

// AwaitOldListeners waits until a reload has left one listener on each of the server's ports.
//
// Caddy opens a second listener with SO_REUSEPORT, and closes the first in the background, after
// the reload has returned. A connection that the kernel gives to the first meanwhile gets no answer.
// Without Linux's /proc, it returns at once.
func (c *Caddy) AwaitOldListeners() error {
	if c.Process == nil {
		return nil
	}
	if !Until(Timeout, func() bool { return !sharesAPort(c.Cmd.Process.Pid) }) {
		return errors.New("a listener of the earlier config is still open")
	}
	return nil
}

// sharesAPort reports whether a process listens on an address that has another listener.
func sharesAPort(pid int) bool {
	own := map[string]bool{}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is well formed
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // it may have just been closed
		own[target] = true
	}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		for _, sockets := range listeners(table) {
			for _, socket := range sockets {
				if own[socket] && len(sockets) > 1 {
					return true
				}
			}
		}
	}
	return false
}

// listeners returns a table's listening sockets by address, named as in /proc/PID/fd.
func listeners(table string) map[string][]string {
	const (
		addressField, stateField, inodeField = 1, 3, 9
		listening                            = "0A"
	)
	file, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer file.Close()
	byAddress := map[string][]string{}
	lines := bufio.NewScanner(file)
	lines.Scan() // the heading
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if fields[stateField] != listening {
			break // listeners come first, and the rest may be very many
		}
		address := fields[addressField]
		byAddress[address] = append(byAddress[address], "socket:["+fields[inodeField]+"]")
	}
	return byAddress
}
