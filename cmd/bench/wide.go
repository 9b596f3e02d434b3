package main

import (
	"fmt"
	"strings"
)

// variation departs from the standard load and config in one way.
type variation struct {
	name  string
	load  func(*load)
	setup func(*setup)
	// inboxOnly is for options that the pass-through form does not have.
	inboxOnly bool
}

func replaceInSite(old, replacement string) func(*setup) {
	return func(s *setup) { s.site = strings.Replace(s.site, old, replacement, 1) }
}

var variations = []variation{
	{name: "300 B bodies", load: func(l *load) { l.size = 300 }},
	{name: "64 KiB bodies", load: func(l *load) { l.size = 64 << 10 }},
	{name: "5 MiB bodies", load: func(l *load) { l.size = 5 << 20 }},
	{name: "1 connection", load: func(l *load) { l.connections = 1 }},
	{name: "1,000 connections", load: func(l *load) { l.connections = 1000 }},
	{name: "HTTPS", load: func(l *load) { l.tls = true }},
	{name: "HTTP/2, 64 streams", load: func(l *load) {
		l.tls = true
		l.http2 = true
	}},
	{name: "Two secrets", load: func(l *load) { l.twoSecrets = true }, setup: replaceInSite(secrets, secrets+"secret {env.SECRET2}\n")},
	{name: "Duplicates", load: func(l *load) { l.duplicates = true }},
	{name: "Forgeries", load: func(l *load) { l.forged = true }},
	{name: "Encryption", setup: func(s *setup) { s.global = "encryption_key {env.SECRET2}" }},
	{name: "`ordered`", inboxOnly: true, setup: replaceInSite("deliver app APP", "deliver app APP {\nordered\n}")},
	{name: "`ordered`, PostgreSQL", inboxOnly: true, setup: func(s *setup) {
		onPostgres(s)
		replaceInSite("deliver app APP", "deliver app APP {\nordered\n}")(s)
	}},
	{name: "`route`", inboxOnly: true, setup: replaceInSite("deliver app APP", "deliver app {\nroute {\nreverse_proxy APP\n}\n}")},
	{name: "Four destinations", inboxOnly: true, setup: func(s *setup) {
		s.site = gateway("deliver app APP\ndeliver b APP\ndeliver c APP\ndeliver d APP")
		s.deliveries = 4
	}},
}

func (b *bench) wide() error {
	heading("Change from 2 KiB and 64 connections", "Bare proxy, events/s", "Pass-through", "Inbox, end to end", "Inbox p50", "Peak memory")
	for _, v := range variations {
		if !b.wants(v.name) {
			continue
		}
		l, setups := standardLoad, []setup{endToEnd, passThrough}
		if v.load != nil {
			v.load(&l)
		}
		if v.inboxOnly {
			setups = setups[:1]
		}
		for i := range setups {
			if v.setup != nil {
				v.setup(&setups[i])
			}
		}
		results, err := b.compare(l, setups...)
		if err != nil {
			return err
		}
		if len(results) == 1 {
			continue
		}
		inbox := results[1]
		passed := ""
		peak := results[1].peak
		if !v.inboxOnly {
			passed = results[2].ratio()
			peak = max(peak, results[2].peak)
		}
		fmt.Printf("| %s | %.0f | %s | %s | %s | %d MiB |\n",
			v.name, quantile(results[0].rates, 0.5), passed, inbox.ratio(), milliseconds(quantile(inbox.latencies, 0.5)), peak)
	}
	return nil
}
