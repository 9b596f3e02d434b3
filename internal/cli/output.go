package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/rivo/uniseg"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// output is stdout, buffered, but never for long. Text that goes through it cannot act on a terminal.
type output struct {
	json bool

	mu       sync.Mutex
	buffer   *bufio.Writer
	flushing bool
}

func newOutput(asJSON bool) *output {
	return &output{json: asJSON, buffer: bufio.NewWriterSize(os.Stdout, 64<<10)}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Write passes bytes on as they are.
func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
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
	return o.buffer.Flush()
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

// table aligns rows. It prints them in batches, and its columns only ever widen.
type table struct {
	out    *output
	indent string
	widths []int
	rows   [][]string
}

func (o *output) table(indent string, heading ...string) *table {
	t := &table{out: o, indent: indent}
	if len(heading) > 0 {
		t.row(heading...)
	}
	return t
}

func (t *table) row(cells ...string) {
	for i := range cells {
		if cells[i] = human.Printable(cells[i]); cells[i] == "" {
			cells[i] = "-"
		}
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], min(uniseg.StringWidth(cells[i]), 60))
	}
	if t.rows = append(t.rows, cells); len(t.rows) >= 1000 {
		t.print()
	}
}

func (t *table) print() {
	for _, cells := range t.rows {
		var line strings.Builder
		line.WriteString(t.indent)
		for i, cell := range cells[:len(cells)-1] {
			line.WriteString(cell + strings.Repeat(" ", max(0, t.widths[i]-uniseg.StringWidth(cell))+2))
		}
		_, _ = fmt.Fprintln(t.out, line.String()+cells[len(cells)-1])
	}
	t.rows = t.rows[:0]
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

// longWork is the number of events from which a terminal gets a progress bar in place of a line for each.
const longWork = 200

// progress is a bar on stderr. A nil one does nothing.
type progress struct{ bar *progressbar.ProgressBar }

// newProgress calls total only for a terminal; -1 is an unknown number of bytes.
func newProgress(label string, total func() int) *progress {
	if !isTerminal(os.Stderr) {
		return nil
	}
	n := total()
	if n >= 0 && n < longWork {
		return nil
	}
	return &progress{progressbar.NewOptions(n,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(label), progressbar.OptionShowCount(),
		progressbar.OptionShowBytes(n < 0), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())}
}

func (p *progress) add(n int) {
	if p != nil {
		_ = p.bar.Add(n) // past its total, the bar just stays full
	}
}

// Write counts bytes.
func (p *progress) Write(data []byte) (int, error) {
	p.add(len(data))
	return len(data), nil
}

func (p *progress) clear() {
	if p != nil {
		_ = p.bar.Clear()
	}
}

func (p *progress) finish() {
	if p != nil {
		_ = p.bar.Finish()
	}
}
