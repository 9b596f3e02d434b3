package pgstore

// AgeFailure has the next Health make a trial write, without the wait for failureMemory.
func (s *Store) AgeFailure() {
	if last := s.lastFailure.Load(); last != nil {
		s.lastFailure.Store(&failure{err: last.err})
	}
}

// ListSQL returns the statement that List sends for a query, and its arguments.
var ListSQL = (*Store).listSQL
