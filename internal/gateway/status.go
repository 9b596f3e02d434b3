package gateway

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

// Status is the gateway at a glance. docs/api.md describes its JSON.
type Status struct {
	Store     StoreStatus       `json:"store"`
	Endpoints []*EndpointStatus `json:"endpoints"`
	Refusals  []monitor.Refusal `json:"recent_refusals"`
	Warnings  []string          `json:"warnings"`
}

// StoreStatus is the store's part of [Status].
type StoreStatus struct {
	Location
	// Error is why new events cannot be stored, if they cannot.
	Error        string `json:"error,omitempty"`
	Events       int    `json:"events"`
	SizeBytes    int64  `json:"size_bytes"`
	FreeBytes    int64  `json:"free_bytes,omitempty"`
	ReserveBytes int64  `json:"reserve_bytes,omitempty"`
	Encrypted    bool   `json:"encrypted"`
	// Keys counts the stored payloads under each encryption key; "none" has the rest.
	Keys    map[string]int `json:"keys"`
	Damaged bool           `json:"damaged"`
}

// EndpointStatus is one endpoint of [Status].
type EndpointStatus struct {
	Name string `json:"name"`
	// Form is "pass-through", "inbox", or "removed" for one that is only in the store.
	Form         string               `json:"form"`
	Places       []string             `json:"places,omitempty"`
	Events       map[dedup.State]int  `json:"events"`
	Destinations []*DestinationStatus `json:"destinations"`
	Secrets      []SecretStatus       `json:"secrets"`
	// RotationDeadline is set while the sender signs with a secret that is missing here.
	RotationDeadline time.Time `json:"rotation_deadline,omitzero"`
}

// DestinationStatus is one destination of [EndpointStatus].
type DestinationStatus struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	// Removed is true if only its backlog is left.
	Removed   bool      `json:"removed,omitempty"`
	Paused    bool      `json:"paused"`
	DownSince time.Time `json:"down_since,omitzero"`
	// ThrottledUntil is the end of the wait that its Retry-After asked for.
	ThrottledUntil time.Time `json:"throttled_until,omitzero"`
	Pending        int       `json:"pending"`
	Failed         int       `json:"failed"`
	Delivered      int       `json:"delivered"`
	OldestWaiting  time.Time `json:"oldest_waiting,omitzero"`
	// Attempts and Successes are of the last hour.
	Attempts  int `json:"attempts_last_hour"`
	Successes int `json:"successes_last_hour"`
}

// Condition is one word for how the destination stands.
func (d *DestinationStatus) Condition() string {
	switch {
	case d.Removed:
		return "removed"
	case d.Paused:
		return "paused"
	case !d.DownSince.IsZero():
		return "down"
	case !d.ThrottledUntil.IsZero():
		return "throttled"
	default:
		return "up"
	}
}

// FromConfig is the source of a secret that is in Caddy's config.
const FromConfig = "config"

// SecretStatus is one secret of [EndpointStatus].
type SecretStatus struct {
	Fingerprint string `json:"fingerprint"`
	// Source is "config", or the path of the secret file.
	Source string `json:"source"`
	// Owner is the id of the sender's endpoint that it belongs to, if the file records one.
	Owner       string    `json:"owner,omitempty"`
	InForce     bool      `json:"in_force"`
	Until       time.Time `json:"until,omitzero"`
	LastMatched time.Time `json:"last_matched,omitzero"`
	Matches     int       `json:"matches"`
	Unneeded    bool      `json:"no_longer_needed"`
}

// Condition says in a few words how the secret stands.
func (s SecretStatus) Condition() string {
	switch {
	case !s.InForce:
		return "expired"
	case s.Unneeded:
		return "no longer needed"
	default:
		return "in force"
	}
}

// Status works even while the store does not.
func (g *Gateway) Status(ctx context.Context) *Status {
	config, now := g.Config(), time.Now()
	status := &Status{
		Store:     StoreStatus{Location: g.Location, Encrypted: config.Keys.CurrentID() != "", Keys: map[string]int{}},
		Endpoints: []*EndpointStatus{}, Refusals: g.Monitor.Refusals(), Warnings: []string{},
	}
	for _, endpoint := range config.Endpoints {
		described := status.endpoint(endpoint.Name)
		if described.Form, described.Places = "inbox", endpoint.Places; endpoint.PassThrough() {
			described.Form = "pass-through"
		}
		for _, d := range endpoint.Destinations {
			described.Destinations = append(described.Destinations, &DestinationStatus{Name: d.Queue.Destination, Address: d.Address})
		}
	}
	if err := g.describeStore(ctx, status, now); err != nil {
		status.Store.Error = err.Error()
		status.warn("Webhooks get 503: %s", err)
	}
	for _, endpoint := range config.Endpoints {
		g.describeSecrets(status, endpoint, now)
	}
	status.warnOfDestinations(now)
	return status
}

func (s *Status) endpoint(name string) *EndpointStatus {
	i := slices.IndexFunc(s.Endpoints, func(e *EndpointStatus) bool { return e.Name == name })
	if i < 0 {
		i, s.Endpoints = len(s.Endpoints), append(s.Endpoints, &EndpointStatus{
			Name: name, Form: "removed", Events: map[dedup.State]int{}, Destinations: []*DestinationStatus{}, Secrets: []SecretStatus{},
		})
	}
	return s.Endpoints[i]
}

func (e *EndpointStatus) destination(name string) *DestinationStatus {
	i := slices.IndexFunc(e.Destinations, func(d *DestinationStatus) bool { return d.Name == name })
	if i < 0 {
		i, e.Destinations = len(e.Destinations), append(e.Destinations, &DestinationStatus{Name: name, Removed: true})
	}
	return e.Destinations[i]
}

func (g *Gateway) describeStore(ctx context.Context, status *Status, now time.Time) error {
	await(ctx, g.heard)
	s, err := g.current()
	if s == nil {
		return err
	}
	totals, err := s.ledger.Totals(ctx)
	if err != nil {
		return err
	}
	unreadable := status.count(totals)
	_ = g.Monitor.Load(ctx, s.ledger) // other nodes' statistics; this node's serve without them
	lastHour := g.Monitor.Traffic().Sum(now.Add(-time.Hour), now.Add(time.Minute))
	for _, endpoint := range status.Endpoints {
		endpoint.Destinations = slices.DeleteFunc(endpoint.Destinations, func(d *DestinationStatus) bool { return d.Removed && d.Pending+d.Failed == 0 })
		for _, d := range endpoint.Destinations {
			queue := dedup.Queue{Endpoint: endpoint.Name, Destination: d.Name}
			d.Attempts, d.Successes = lastHour.Tally(queue).Attempts, lastHour.Tally(queue).Successes
			if err := s.describeQueue(ctx, queue, d); err != nil {
				return err
			}
		}
	}
	health := s.ledger.Health(ctx)
	status.Store.SizeBytes, status.Store.FreeBytes, status.Store.ReserveBytes = health.Size, health.Free, health.Reserve
	status.Store.Damaged = len(health.Damage)+unreadable > 0
	restoring, err := s.ledger.Restoring(ctx)
	status.warnOfStore(health, unreadable, restoring)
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

func (s *session) describeQueue(ctx context.Context, queue dedup.Queue, d *DestinationStatus) error {
	pause, err := s.ledger.Pause(ctx, queue)
	d.Paused, d.DownSince = pause.Paused(), s.scheduler.DownSince(queue)
	d.ThrottledUntil = s.scheduler.ThrottledUntil(queue)
	if err != nil || d.Pending == 0 {
		return err
	}
	query := queue.Waiting()
	query.Limit = 1
	oldest, err := s.ledger.List(ctx, query)
	if len(oldest) > 0 {
		d.OldestWaiting = oldest[0].Delivery(queue.Destination).Since.Time()
	}
	return err
}

func (g *Gateway) describeSecrets(status *Status, endpoint *ingress.Endpoint, now time.Time) {
	endpoint.Secrets.Refresh()
	secrets, problem := endpoint.Secrets.All()
	report, described := g.Monitor.Secrets(endpoint.Name, endpoint.Secrets.InForce(now)), status.endpoint(endpoint.Name)
	for _, secret := range secrets {
		use := report.Use(secret.Fingerprint)
		described.Secrets = append(described.Secrets, SecretStatus{
			Fingerprint: secret.Fingerprint, Source: cmp.Or(secret.File, FromConfig), Owner: secret.Owner,
			InForce: secret.InForce(now), Until: secret.Until,
			LastMatched: use.LastMatched.Time(), Matches: use.Matches, Unneeded: report.Unneeded(secret.Fingerprint),
		})
	}
	if since := report.RotatingSince(); since != 0 {
		described.RotationDeadline = since.Time().Add(monitor.RotationWindow)
	}
	status.warnOfSecrets(endpoint, report, problem, now)
}
