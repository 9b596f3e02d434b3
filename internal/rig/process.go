// Package rig runs the real parts that tests and benchmarks need: the built
// Caddy, PostgreSQL and Node. Everything it starts listens on loopback only.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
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

// Timeout is how long to wait for what must happen, however slow the machine is.
const Timeout = 2 * time.Minute

// Until polls done until it holds, and reports false if limit passes first.
func Until(limit time.Duration, done func() bool) bool {
	start := time.Now()
	for !done() {
		waited := time.Since(start)
		if waited > limit {
			return false
		}
		time.Sleep(min(5*time.Millisecond+waited/8, 200*time.Millisecond))
	}
	return true
}

// Process is a running program, with what it has printed.
type Process struct {
	Cmd    *exec.Cmd
	Exited chan struct{}

	mu sync.Mutex
	// file takes stdout and stderr, and is nil once they have ended. Unlike a pipe, it has
	// a line as soon as that is written, so the line is not seen later than what followed it.
	file   *os.File
	output strings.Builder
}

// Command returns a command that runs in dir, with env added to this process's environment.
func Command(dir string, env []string, command ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), command[0], command[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

// Start starts a command and, unless address is empty, waits until it listens there.
func Start(cmd *exec.Cmd, address string) (*Process, error) {
	file, err := os.CreateTemp("", "bonafide-output-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // it lasts while it is open
	cmd.Stdout = file
	cmd.Stderr = file
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	p := &Process{Cmd: cmd, Exited: make(chan struct{}), file: file}
	go p.wait()
	if address == "" {
		return p, nil
	}
	return p, p.Await(func() bool { return accepts(address) })
}

func (p *Process) wait() {
	defer close(p.Exited)
	_ = p.Cmd.Wait() // its status is in Cmd.ProcessState
	p.mu.Lock()
	defer p.mu.Unlock()
	p.readOutput()
	_ = p.file.Close()
	p.file = nil
}

// Await waits for the process to be ready, and kills it if it never is.
func (p *Process) Await(ready func() bool) error {
	if !Until(Timeout, func() bool { return !p.Running() || ready() }) || !p.Running() {
		p.Kill()
		return fmt.Errorf("%s did not start:\n%s", p.Cmd.Args[0], p.Output())
	}
	return nil
}

// readOutput needs p.mu. It reads by offset, as the process writes at the file's own.
func (p *Process) readOutput() {
	info, err := p.file.Stat()
	if err != nil {
		return
	}
	known := int64(p.output.Len())
	more := make([]byte, info.Size()-known)
	n, _ := p.file.ReadAt(more, known) // the next call gets the rest
	p.output.Write(more[:n])
}

// Output returns stdout and stderr so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.file != nil {
		p.readOutput()
	}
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

// Signal sends a signal and waits for the exit status. It kills a process that outlasts [Timeout].
func (p *Process) Signal(signal os.Signal) int {
	_ = p.Cmd.Process.Signal(signal) // it may have exited
	select {
	case <-p.Exited:
	case <-time.After(Timeout):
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
	u.Resident >>= 10
	u.Peak >>= 10
	u.Anonymous >>= 10
	return u
}
