package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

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
