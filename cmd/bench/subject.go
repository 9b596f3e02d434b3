package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// setup is one way to stand in front of the app.
type setup struct {
	name string
	// site is the site's directives and global the gateway's global options. APP
	// stands for the app's address, and DSN for a new database.
	site, global string
	// deliveries is how many requests the app must get for each event before that event counts.
	deliveries int
	paused     bool
	rival      bool
}

const secrets = "secret {env.SECRET}\n"

func gateway(options string) string {
	return "bonafide_webhooks " + hookPath + " {\n" + secrets + options + "\n}\n"
}

var (
	bare        = setup{name: "Bare `reverse_proxy`", site: "reverse_proxy APP", deliveries: 1}
	passThrough = setup{name: "Pass-through", site: gateway("") + bare.site, deliveries: 1}
	acknowledge = setup{name: "Inbox, acknowledged", site: gateway("deliver app APP"), paused: true}
	endToEnd    = setup{name: "Inbox, end to end", site: acknowledge.site, deliveries: 1}
	rival       = setup{name: "Express + BullMQ + Redis, acknowledged", rival: true}
)

func (s setup) with(change func(*setup)) setup {
	change(&s)
	return s
}

func onPostgres(s *setup) {
	s.name += ", PostgreSQL"
	s.global = "store postgres DSN"
}

// subject is a running setup.
type subject struct {
	setup
	address   string
	caddy     *rig.Caddy
	processes []*rig.Process
	dir       string
	app       *app
	// startup is how long its config took to load.
	startup time.Duration
}

func (b *bench) start(s setup, l load) (_ *subject, err error) {
	running := &subject{setup: s}
	defer func() {
		if err != nil {
			running.stop()
		}
	}()
	running.dir, err = os.MkdirTemp(b.dir, "")
	if err != nil {
		return nil, err
	}
	running.app, err = startApp()
	if err != nil {
		return nil, err
	}
	if s.rival {
		return running, running.startRival()
	}
	dsn := ""
	if strings.Contains(s.global, "DSN") {
		dsn, err = b.database()
		if err != nil {
			return nil, err
		}
	}
	if s.global != "" {
		s.global = "bonafide_webhooks {\n" + s.global + "\n}"
	}
	if l.tls {
		s.site = "TLS\n" + s.site
	}
	fill := strings.NewReplacer("APP", running.app.Addr().String(), "DSN", dsn)
	c := rig.NewCaddy(b.binary, running.dir, "SECRET="+secret(0), "SECRET2="+secret(1), "BONA_FIDE_WEBHOOK_SECRET="+secret(0))
	start := time.Now()
	if err := errors.Join(c.Configure(fill.Replace(s.global), fill.Replace(s.site)), c.Start()); err != nil {
		return nil, err
	}
	running.startup = time.Since(start)
	running.caddy = c
	running.address = c.Address
	running.processes = []*rig.Process{c.Process}
	if l.tls {
		err = c.Await(func() bool { return strings.Contains(c.Output(), "certificate obtained") })
	}
	if s.paused && err == nil {
		_, err = c.Do("bonafide", "pause", "app")
	}
	return running, err
}

func (s *subject) startRival() error {
	if err := rig.Need("redis-server"); err != nil {
		return err
	}
	source, err := rig.NodeProject(rig.Path("cmd", "bench", "rival"))
	if err != nil {
		return err
	}
	redisAddress := rig.FreeAddress()
	redis, err := rig.Start(rig.Command(s.dir, nil, "redis-server", "--bind", "127.0.0.1", "--port", rig.Port(redisAddress),
		"--appendonly", "yes", "--appendfsync", "always", "--save", ""), redisAddress)
	if err != nil {
		return err
	}
	s.address = rig.FreeAddress()
	s.processes = []*rig.Process{redis}
	env := []string{"NODE_ENV=production", "SECRET=" + secret(0), "PORT=" + rig.Port(s.address), "REDIS_PORT=" + rig.Port(redisAddress)}
	node, err := rig.Start(rig.Command(source, env, "node", "server.js"), s.address)
	if err == nil {
		s.processes = append(s.processes, node)
	}
	return err
}

func (s *subject) stop() {
	for _, p := range s.processes {
		p.Kill()
	}
	if s.app != nil {
		_ = s.app.Close()
	}
	_ = os.RemoveAll(s.dir)
}

func (s *subject) usage() (total rig.Usage) {
	for _, p := range s.processes {
		u := p.Usage()
		total = rig.Usage{CPU: total.CPU + u.CPU, Resident: total.Resident + u.Resident, Anonymous: total.Anonymous + u.Anonymous}
	}
	return total
}

// watchMemory samples the anonymous memory, of which the kernel keeps no peak. stop returns the most that it saw, in MiB.
func (s *subject) watchMemory() (stop func() int) {
	stopping, peak := make(chan struct{}), make(chan int)
	go func() {
		most := 0
		for {
			most = max(most, s.usage().Anonymous)
			select {
			case <-stopping:
				peak <- most
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	return sync.OnceValue(func() int {
		close(stopping)
		return <-peak
	})
}

// settle waits out the work that a round leaves behind, so that it is charged to this subject and slows no other.
func (s *subject) settle() {
	rig.Until(30*time.Second, func() bool {
		before := s.usage().CPU
		time.Sleep(150 * time.Millisecond)
		return s.usage().CPU-before <= 10*time.Millisecond
	})
}

// round is one burst of load on one subject.
type round struct {
	sent
	perSecond float64
	cpu       time.Duration
	memory    int
}

func (s *subject) run(l load, limit time.Duration, most int) (r round, err error) {
	cpu := s.usage().CPU
	received := s.app.requests.Load()
	start := time.Now()
	guarded := s.site != bare.site
	peakMemory := s.watchMemory()
	defer peakMemory()
	r.sent, err = l.run(s.address, limit, most, l.forged && guarded)
	if err != nil {
		return r, fmt.Errorf("%s: %w", s.name, err)
	}
	owed := received + int64(len(r.latencies)*s.deliveries)
	if guarded && (l.forged || l.duplicates) {
		owed = 0
	}
	deadline := time.Now().Add(5 * time.Minute)
	for s.app.requests.Load() < owed {
		time.Sleep(time.Millisecond)
		if time.Now().After(deadline) {
			return r, fmt.Errorf("%s: %d events never reached the app", s.name, owed-s.app.requests.Load())
		}
	}
	r.perSecond = float64(len(r.latencies)) / time.Since(start).Seconds()
	s.settle()
	r.cpu = s.usage().CPU - cpu
	r.memory = peakMemory()
	return r, nil
}
