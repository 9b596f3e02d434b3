package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// output is stdout, buffered, but never for long. Text that goes through it cannot act on a terminal.
type output struct {
	json bool

	mu       sync.Mutex
	buffer   *bufio.Writer
	flushing bool
	// passing is true while stderr ends in a line that the next output replaces.
	passing bool
}

func newOutput(asJSON bool) *output {
	return &output{json: asJSON, buffer: bufio.NewWriterSize(os.Stdout, 64<<10)}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Write passes bytes on as they are.
func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.clearPassing()
	if !o.flushing {
		o.flushing = true
		time.AfterFunc(30*time.Millisecond, func() { _ = o.flush() }) // the buffer keeps its error for the last flush
	}
	return o.buffer.Write(data)
}

func (o *output) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flushing = false
	o.clearPassing()
	return o.buffer.Flush()
}

// pass shows a line on a terminal until there is anything else to show.
func (o *output) pass(format string, args ...any) {
	if !isTerminal(os.Stderr) {
		return
	}
	_ = o.flush() // the buffer keeps its error for the last flush
	o.mu.Lock()
	defer o.mu.Unlock()
	o.passing = true
	fmt.Fprint(os.Stderr, human.Printable(fmt.Sprintf(format, args...)))
}

func (o *output) clearPassing() {
	if o.passing {
		o.passing = false
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}

func (o *output) line(format string, args ...any) {
	_, _ = fmt.Fprintln(o, human.Printable(fmt.Sprintf(format, args...)))
}

// verbatim writes bytes exactly, except to a terminal.
func (o *output) verbatim(data []byte) {
	if !isTerminal(os.Stdout) {
		_, _ = o.Write(data)
		return
	}
	for line := range strings.Lines(string(data)) {
		o.line("%s", strings.TrimRight(line, "\r\n"))
	}
}

func (o *output) object(value any) error {
	encoder := json.NewEncoder(o)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// either prints value for --json, and otherwise a line.
func (o *output) either(value any, format string, args ...any) error {
	if o.json {
		return o.object(value)
	}
	o.line(format, args...)
	return nil
}

func (o *output) hint(format string, args ...any) {
	_ = o.flush() // so that the two streams stay in order
	fmt.Fprintln(os.Stderr, human.Printable(fmt.Sprintf(format, args...)))
}

func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func ago(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return human.Duration(max(time.Second, time.Since(t))) + " ago"
}
