package monitor

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const quietPeriod = 10 * time.Second

// sampler picks the lines to log. Zap's tells lines apart only by their message,
// so one endpoint's flood would hide another's first line.
type sampler struct {
	mu     sync.Mutex
	topics map[logTopic]*topicSampler
}

type logTopic struct{ message, topic string }

type topicSampler struct {
	sometimes rate.Sometimes
	skipped   int
}

// sample reports whether to log a line and, if so, how many were skipped since the last.
func (s *sampler) sample(topic logTopic) (skipped int, due bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.topics[topic]
	if t == nil {
		t = &topicSampler{sometimes: rate.Sometimes{Interval: quietPeriod}}
		s.topics[topic] = t
	}
	t.sometimes.Do(func() { due = true })
	if !due {
		t.skipped++
		return 0, false
	}
	skipped = t.skipped
	t.skipped = 0
	return skipped, true
}

// SetLog changes the log.
func (m *Monitor) SetLog(log *slog.Logger) { m.log.Store(log) }

// Log returns the log.
func (m *Monitor) Log() *slog.Logger { return m.log.Load() }

// LogSparingly writes at most one line on a topic every ten seconds, with the
// number that it skipped. Topics must be few.
func (m *Monitor) LogSparingly(level slog.Level, topic, message string, attrs ...slog.Attr) {
	skipped, due := m.sampler.sample(logTopic{message, topic})
	if !due {
		return
	}
	if skipped > 0 {
		attrs = append(attrs, slog.Int("more_since_last_line", skipped))
	}
	m.Log().LogAttrs(context.Background(), level, message, attrs...)
}
