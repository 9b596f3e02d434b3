package badgerstore

import (
	"fmt"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
)

// A trial write is as large as the write that failed, within these bounds.
const (
	minTrialBytes = 16 << 10
	maxTrialBytes = batchWeight
)

// writeFailure is a failed write to the log. The free space does not show every
// cause, such as a quota, a limit on a file's size or a failing disk.
type writeFailure struct {
	err   error
	bytes int
}

// noteWrite keeps an error for Health, until an event is stored or a trial works.
// A smaller write proves nothing, since it may fit where an event does not.
func (s *Store) noteWrite(frames []seglog.Frame, err error) {
	payloadBytes := 0
	for _, frame := range frames {
		payloadBytes += len(frame.Payload)
	}
	switch {
	case err != nil:
		if last := s.lastFailure.Load(); last != nil {
			payloadBytes = max(payloadBytes, last.bytes)
		}
		s.lastFailure.Store(&writeFailure{err: err, bytes: min(max(payloadBytes, minTrialBytes), maxTrialBytes)})
	case payloadBytes > 0:
		s.lastFailure.Store(nil)
	}
}

// refusing returns why new events cannot be stored, if that is so.
func (s *Store) refusing() error {
	if err := s.admit(0); err != nil {
		return err
	}
	if last := s.lastFailure.Load(); last != nil {
		return fmt.Errorf("the store cannot write: %w; check the disk and any quota on it, and it resumes by itself", last.err)
	}
	return nil
}

// retryFailedWrite clears a failure once a trial works. Events may be hours
// apart, and a load balancer sends none to a node that is not ready.
func (s *Store) retryFailedWrite() {
	last := s.lastFailure.Load()
	if last == nil {
		return
	}
	_ = s.withWriter(func(x *index) error { // the failure stands, and the next trial is a second away
		if err := s.readySegment(x); err != nil {
			return err
		}
		if err := s.log.Try(last.bytes); err != nil {
			return err
		}
		s.lastFailure.CompareAndSwap(last, nil)
		return nil
	})
}
