package health

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/backup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/notify"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
)

// sampleEvents of a queue say how it fails.
const sampleEvents = 32

// Source is the parts of a gateway that a status is read from, as they are at one moment.
type Source struct {
	Store     StoreName
	Encrypted bool
	Endpoints []*ingress.Endpoint
	Notify    []*notify.Target
	// Heartbeat may be nil.
	Heartbeat *notify.Heartbeat
	Monitor   *monitor.Monitor
	// Ledger and Scheduler are nil while the store is not open, and StoreErr says why.
	Ledger    *dedup.Ledger
	Scheduler *delivery.Scheduler
	StoreErr  error
}

// Status works even while the store does not.
func (s *Source) Status(ctx context.Context) *Status {
	now := time.Now()
	status := &Status{
		Build:     runningBuild,
		Store:     StoreStatus{StoreName: s.Store, Encrypted: s.Encrypted, Keys: map[string]int{}, Unknown: true},
		Endpoints: []*EndpointStatus{}, Problems: []problem.Problem{}, Warnings: []string{}, byName: map[string]*EndpointStatus{},
	}
	for _, endpoint := range s.Endpoints {
		described := status.endpoint(endpoint.Name)
		described.Places = endpoint.Places
		described.Form = "inbox"
		if endpoint.PassThrough() {
			described.Form = "pass-through"
		}
		for _, d := range endpoint.Destinations {
			described.Destinations = append(described.Destinations, &DestinationStatus{Name: d.Queue.Destination, Address: d.Address, Unknown: true})
		}
	}
	if err := s.describeStore(ctx, status, now); err != nil {
		status.Store.Error = err.Error()
	}
	for _, endpoint := range s.Endpoints {
		s.describeSecrets(status, endpoint, now)
	}
	status.Refusals = s.Monitor.Refusals()
	rules{source: s, status: status, streaks: s.Monitor.Streaks(), now: now}.apply()
	return status
}

func (s *Status) endpoint(name string) *EndpointStatus {
	if s.byName[name] == nil {
		s.byName[name] = &EndpointStatus{
			Name: name, Form: "removed", Events: map[dedup.State]int{}, Destinations: []*DestinationStatus{}, Secrets: []SecretStatus{},
		}
		s.Endpoints = append(s.Endpoints, s.byName[name])
	}
	return s.byName[name]
}

func (e *EndpointStatus) destination(name string) *DestinationStatus {
	i := slices.IndexFunc(e.Destinations, func(d *DestinationStatus) bool { return d.Name == name })
	if i >= 0 {
		return e.Destinations[i]
	}
	removed := &DestinationStatus{Name: name, Removed: true}
	e.Destinations = append(e.Destinations, removed)
	return removed
}

func (s *Source) describeStore(ctx context.Context, status *Status, now time.Time) error {
	if s.Ledger == nil {
		return s.StoreErr
	}
	totals, err := s.Ledger.Totals(ctx)
	if err != nil {
		return err
	}
	status.Store.unreadable = status.count(totals)
	_ = s.Monitor.Load(ctx, s.Ledger) // other nodes' statistics; this node's serve without them
	lastHour := s.Monitor.Traffic().Sum(now.Add(-time.Hour), now.Add(time.Minute))
	for _, endpoint := range status.Endpoints {
		endpoint.Destinations = slices.DeleteFunc(endpoint.Destinations, func(d *DestinationStatus) bool { return d.Removed && d.Pending+d.Failed == 0 })
		for _, d := range endpoint.Destinations {
			queue := dedup.Queue{Endpoint: endpoint.Name, Destination: d.Name}
			tally := lastHour.Tally(queue)
			d.Attempts = tally.Attempts
			d.Successes = tally.Successes
			if err := s.describeQueue(ctx, queue, d); err != nil {
				return err
			}
		}
	}
	health := s.Ledger.Health(ctx)
	status.Store.SizeBytes = health.Size
	status.Store.FreeBytes = health.Free
	status.Store.ReserveBytes = health.Reserve
	status.Store.findings = health.Damage
	status.Store.Damaged = len(health.Damage)+status.Store.unreadable > 0
	status.Store.restoring, err = backup.Restoring(ctx, s.Ledger)
	status.Store.Unknown = false
	return cmp.Or(health.Refusing, err)
}

// count spreads the totals over the status, and returns how many payloads are damaged.
func (s *Status) count(totals dedup.Totals) (damaged int) {
	byEndpoint := func(a, b dedup.EventGroup) int { return cmp.Compare(a.Endpoint, b.Endpoint) }
	for _, group := range slices.SortedFunc(maps.Keys(totals.Events), byEndpoint) {
		events := totals.Events[group]
		s.Store.Events += events
		s.endpoint(group.Endpoint).Events[group.State] += events
		if group.Payload == dedup.PayloadHeld {
			s.Store.Keys[cmp.Or(group.KeyID, "none")] += events
		} else if group.Payload == dedup.PayloadDamaged && !group.State.Finished() {
			damaged += events
		}
	}
	byDestination := func(a, b dedup.DeliveryGroup) int { return cmp.Compare(a.Queue.Destination, b.Queue.Destination) }
	for _, group := range slices.SortedFunc(maps.Keys(totals.Deliveries), byDestination) {
		d := s.endpoint(group.Queue.Endpoint).destination(group.Queue.Destination)
		switch group.State {
		case dedup.Pending:
			d.Pending = totals.Deliveries[group]
		case dedup.Failed:
			d.Failed = totals.Deliveries[group]
		case dedup.Delivered:
			d.Delivered = totals.Deliveries[group]
		default:
		}
	}
	return damaged
}

func (s *Source) describeQueue(ctx context.Context, queue dedup.Queue, d *DestinationStatus) error {
	pause, err := s.Ledger.Pause(ctx, queue)
	if err != nil {
		return err
	}
	d.Paused = pause.Paused()
	d.ThrottledUntil = s.Scheduler.ThrottledUntil(queue)
	query := queue.Waiting()
	query.Limit = sampleEvents
	if d.Pending > 0 {
		oldest, err := s.Ledger.List(ctx, query)
		if err != nil {
			return err
		}
		d.DownSince = s.Scheduler.DownSince(queue)
		d.retrying = failuresOf(oldest, queue.Destination)
		for _, e := range oldest {
			since := e.Delivery(queue.Destination).Since.Time()
			if d.OldestWaiting.IsZero() || since.Before(d.OldestWaiting) {
				d.OldestWaiting = since
			}
		}
	}
	if d.Failed > 0 {
		query.States = []dedup.State{dedup.Failed}
		query.NewestFirst = true
		newest, err := s.Ledger.List(ctx, query)
		if err != nil {
			return err
		}
		d.failed = failuresOf(newest, queue.Destination)
	}
	d.Unknown = false
	return nil
}

func (s *Source) describeSecrets(status *Status, endpoint *ingress.Endpoint, now time.Time) {
	endpoint.Secrets.Refresh()
	secrets, fileProblem := endpoint.Secrets.All()
	report := s.Monitor.Secrets(endpoint.Name, endpoint.Secrets.InForce(now))
	described := status.endpoint(endpoint.Name)
	for _, secret := range secrets {
		use := report.Use(secret.Fingerprint)
		described.Secrets = append(described.Secrets, SecretStatus{
			Fingerprint: secret.Fingerprint, Source: cmp.Or(secret.File, FromConfig), Owner: secret.Owner,
			InForce: secret.InForce(now), Until: secret.Until,
			LastMatched: use.LastMatched.Time(), Matches: use.Matches, Unneeded: report.Unneeded(secret.Fingerprint),
			endsInUse: report.EndsInUse(secret.Fingerprint),
		})
	}
	if since := report.RotatingSince(); since != 0 {
		described.RotationDeadline = since.Time().Add(monitor.RotationWindow)
	}
	described.fileProblem = fileProblem
}
