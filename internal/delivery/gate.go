package delivery

import "sync"

// gate is a semaphore whose limit can change with the config.
type gate struct {
	mu     sync.Mutex
	inside int
	line   []chan struct{}
}

// enter returns when the caller is one of at most limit. leave may be called more than once.
func (g *gate) enter(limit int) (leave func()) {
	g.mu.Lock()
	if g.inside < limit {
		g.inside++
		g.mu.Unlock()
	} else {
		turn := make(chan struct{})
		g.line = append(g.line, turn)
		g.mu.Unlock()
		<-turn
	}
	left := false
	return func() {
		if !left {
			left = true
			g.leave(limit)
		}
	}
}

func (g *gate) leave(limit int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.line) == 0 || g.inside > limit {
		g.inside--
		return
	}
	close(g.line[0]) // which takes over the place
	g.line = g.line[1:]
}
