// Package rig runs the real parts that tests and benchmarks need: the built
// Caddy, PostgreSQL and Node. Everything it starts listens on loopback only.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// ErrMissing means that a program is not installed.
var ErrMissing = errors.New("not installed")

// Need fails with [ErrMissing] unless every program is on the PATH.
func Need(programs ...string) error {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is %w", program, ErrMissing)
		}
	}
	return nil
}

// Path returns the absolute path of a file in this checkout.
func Path(elements ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", ".."}, elements...)...)
}

// Run runs a command in dir to its end. An error includes its output.
func Run(dir string, command ...string) (string, error) {
	cmd := exec.CommandContext(context.Background(), command[0], command[1:]...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
	}
	return string(output), err
}

// InstallPackages installs the npm packages of a folder of this checkout, unless they are there.
func InstallPackages(dir string) error {
	if err := Need("node", "npm"); err != nil {
		return err
	}
	installed, err := os.Stat(filepath.Join(dir, "node_modules", ".package-lock.json"))
	if wanted, _ := os.Stat(filepath.Join(dir, "package-lock.json")); err == nil && wanted != nil && !wanted.ModTime().After(installed.ModTime()) {
		return nil
	}
	_, err = Run(dir, "npm", "ci", "--no-audit", "--no-fund", "--ignore-scripts")
	return err
}

var givenPorts sync.Map

// FreeAddress returns a loopback address that nothing listens on. Its port is
// below the range of outgoing connections, so that it stays free across a restart.
func FreeAddress() string {
	for {
		address := "127.0.0.1:" + strconv.Itoa(10000+rand.IntN(22000))
		if _, given := givenPorts.LoadOrStore(address, true); given {
			continue
		}
		if listener, err := Listen(address); err == nil {
			_ = listener.Close()
			return address
		}
	}
}

// Listen listens on a TCP address.
func Listen(address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", address)
}

// Port returns the port of an address.
func Port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// Until polls done until it holds, and reports false if limit passes first.
func Until(limit time.Duration, done func() bool) bool {
	for start := time.Now(); !done(); time.Sleep(min(2*time.Millisecond+time.Since(start)/20, 100*time.Millisecond)) {
		if time.Since(start) > limit {
			return false
		}
	}
	return true
}

// Process is a running program, with what it has printed.
type Process struct {
	Cmd    *exec.Cmd
	Exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Command returns a command that runs in dir, with env added to this process's environment.
func Command(dir string, env []string, command ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return cmd
}

// Start starts a command and, unless address is empty, waits until it listens there.
func Start(cmd *exec.Cmd, address string) (*Process, error) {
	p := &Process{Cmd: cmd, Exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = p, p, time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // its status is in cmd.ProcessState
		close(p.Exited)
	}()
	if address == "" {
		return p, nil
	}
	return p, p.Await(func() bool {
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// Await waits for the process to be ready, and kills it if it never is.
func (p *Process) Await(ready func() bool) error {
	if !Until(time.Minute, func() bool { return !p.Running() || ready() }) || !p.Running() {
		p.Kill()
		return fmt.Errorf("%s did not start:\n%s", p.Cmd.Args[0], p.Output())
	}
	return nil
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// Output returns stdout and stderr so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Running reports whether the process has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.Exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal and waits for the exit status. It kills a process that outlasts a minute.
func (p *Process) Signal(signal os.Signal) int {
	_ = p.Cmd.Process.Signal(signal) // it may have exited
	select {
	case <-p.Exited:
	case <-time.After(time.Minute):
		p.Kill()
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Stop ends the process gracefully.
func (p *Process) Stop() int { return p.Signal(syscall.SIGTERM) }

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill()
	<-p.Exited
}

// Usage is what a process has used, as Linux reports it; zero elsewhere.
type Usage struct {
	CPU time.Duration
	// Resident and Peak are in MiB, and include mapped files.
	Resident, Peak int
	// Anonymous is the part of Resident that the kernel cannot take back.
	Anonymous int
}

// Usage returns the process's use so far.
func (p *Process) Usage() (u Usage) {
	folder := "/proc/" + strconv.Itoa(p.Cmd.Process.Pid)
	stat, _ := os.ReadFile(folder + "/stat")
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 12 {
		for _, field := range fields[11:13] { // user and system time, in hundredths of a second
			ticks, _ := strconv.Atoi(field)
			u.CPU += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	status, _ := os.ReadFile(folder + "/status")
	for line := range strings.Lines(string(status)) {
		_, _ = fmt.Sscanf(line, "VmRSS: %d", &u.Resident)
		_, _ = fmt.Sscanf(line, "RssAnon: %d", &u.Anonymous)
		_, _ = fmt.Sscanf(line, "VmHWM: %d", &u.Peak)
	}
	u.Resident, u.Peak, u.Anonymous = u.Resident>>10, u.Peak>>10, u.Anonymous>>10
	return u
}
