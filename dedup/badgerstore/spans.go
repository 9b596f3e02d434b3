package badgerstore

import (
	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const spanSeqs = 256

// span sums up the events of spanSeqs consecutive seqs.
type span struct {
	// earliest and latest bound their ReceivedAt.
	earliest, latest dedup.Time
	events           int16
	// inState counts them by the bits of a [stateSet].
	inState [6]int16
}

// spans let a search by time or state pass over most events, for an eighth of a
// byte of memory each. Keys for that would be rewritten with every change of state.
type spans map[uint64]*span

func (s spans) count(seq uint64, d digest, n int16) {
	sp := s[seq/spanSeqs]
	if sp == nil {
		sp = &span{earliest: d.received, latest: d.received}
		s[seq/spanSeqs] = sp
	}
	sp.earliest = min(sp.earliest, d.received)
	sp.latest = max(sp.latest, d.received)
	sp.events += n
	for bit := range sp.inState {
		sp.inState[bit] += n * int16(d.states>>bit&1)
	}
	if sp.events == 0 {
		delete(s, seq/spanSeqs)
	}
}

// inStates is at least how many of the span's events have one of the states, and exact for one state.
func (sp *span) inStates(states stateSet) (events int) {
	for bit, n := range sp.inState {
		events += int(n) * int(states>>bit&1)
	}
	return events
}

func (sp *span) mayMatch(q *dedup.Query, states stateSet) bool {
	return sp != nil && (q.Since == 0 || sp.latest >= q.Since) && (q.Until == 0 || sp.earliest < q.Until) && sp.inStates(states) > 0
}
