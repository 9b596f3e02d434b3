package main

import (
	"fmt"
	"strings"
)

// idleEndpoints measures one busy endpoint among many that get nothing. Caddy's
// own routes cost something too, so a bare proxy among as many is beside it.
func (b *bench) idleEndpoints() error {
	if !b.wants("idle endpoints") {
		return nil
	}
	const (
		idleRoute    = "reverse_proxy /hooks/idle-customer-%[1]d APP\n"
		idleEndpoint = "bonafide_webhooks /hooks/idle-customer-%[1]d {\nname idle%[1]d\n" + secrets + "deliver app APP\n}\n"
	)
	heading("Idle endpoints beside the busy one", "÷ its rate alone", "CPU/event", "Start", "Peak memory")
	for _, group := range [][]setup{
		{among(bare, 0, idleRoute), among(bare, 500, idleRoute), among(bare, 1000, idleRoute)},
		{among(endToEnd, 0, idleEndpoint), among(endToEnd, 500, idleEndpoint), among(endToEnd, 1000, idleEndpoint)},
	} {
		results, err := b.compareWithFirst(standardLoad, group)
		if err != nil {
			return err
		}
		for _, r := range results {
			fmt.Printf("| %s | %s | %d µs | %.1f s | %d MiB |\n", r.name, r.ratio(), r.cpuPerEvent().Microseconds(), r.startup.Seconds(), r.peak)
		}
	}
	return nil
}

// among adds so many copies of a directive, each with its number. Their paths are
// longer than the busy one's, so Caddy tries them all first.
func among(s setup, copies int, directive string) setup {
	s.name = fmt.Sprintf("%s, beside %d", s.name, copies)
	var site strings.Builder
	for i := range copies {
		fmt.Fprintf(&site, directive, i)
	}
	s.site = site.String() + s.site
	return s
}
