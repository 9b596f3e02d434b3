// Package health says how a gateway stands: its status, the problems that follow
// from that, and the gauges, logs and notifications that tell of them.
package health

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
)

// Status is the gateway at a glance. docs/api.md describes its JSON.
type Status struct {
	Build     Build             `json:"build"`
	Store     StoreStatus       `json:"store"`
	Endpoints []*EndpointStatus `json:"endpoints"`
	Refusals  []monitor.Refusal `json:"recent_refusals"`
	Problems  []problem.Problem `json:"problems"`
	// Warnings are the problems, each as a line of text.
	Warnings []string `json:"warnings"`

	byName map[string]*EndpointStatus
}

// Narrow leaves out what concerns only other endpoints. It reports whether there is one with this name.
func (s *Status) Narrow(endpoint string) (found bool) {
	if s.byName[endpoint] == nil {
		return false
	}
	s.Endpoints = []*EndpointStatus{s.byName[endpoint]}
	s.Refusals = slices.DeleteFunc(s.Refusals, func(r monitor.Refusal) bool { return r.Endpoint != endpoint })
	s.Problems = slices.DeleteFunc(s.Problems, func(p problem.Problem) bool { return p.Endpoint != "" && p.Endpoint != endpoint })
	s.Warnings = []string{}
	for _, p := range s.Problems {
		s.Warnings = append(s.Warnings, p.String())
	}
	return true
}

// StoreName says which store a gateway has.
type StoreName struct {
	// Kind is "badger" or "postgres".
	Kind string `json:"kind"`
	// Name is the directory, or the database without its credentials.
	Name string `json:"name"`
}

func (n StoreName) String() string { return n.Kind + " " + n.Name }

// StoreStatus is the store's part of [Status].
type StoreStatus struct {
	StoreName
	// Error is why new events cannot be stored, if they cannot.
	Error string `json:"error,omitempty"`
	// Unknown is true if the store cannot be read. The figures below are then left out of the JSON.
	Unknown      bool  `json:"unknown,omitempty"`
	Events       int   `json:"events"`
	SizeBytes    int64 `json:"size_bytes"`
	FreeBytes    int64 `json:"free_bytes,omitempty"`
	ReserveBytes int64 `json:"reserve_bytes,omitempty"`
	Encrypted    bool  `json:"encrypted"`
	// Keys counts the stored payloads under each encryption key; "none" has the rest.
	Keys    map[string]int `json:"keys"`
	Damaged bool           `json:"damaged"`

	findings   []string
	unreadable int
	restoring  bool
}

// MarshalJSON states no figure that is unknown.
func (s StoreStatus) MarshalJSON() ([]byte, error) {
	type whole StoreStatus
	if !s.Unknown {
		return json.Marshal(whole(s))
	}
	return json.Marshal(struct {
		StoreName
		Error     string `json:"error"`
		Unknown   bool   `json:"unknown"`
		Encrypted bool   `json:"encrypted"`
	}{s.StoreName, s.Error, true, s.Encrypted})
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

	fileProblem string
}

// DestinationStatus is one destination of [EndpointStatus].
type DestinationStatus struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	// Condition is one word for how it stands.
	Condition string `json:"condition"`
	// Unknown is as in [StoreStatus].
	Unknown bool `json:"unknown,omitempty"`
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

	// retrying and failed sum up a sample of its pending and its failed deliveries.
	retrying, failed monitor.Streak
}

// MarshalJSON states no figure that is unknown.
func (d DestinationStatus) MarshalJSON() ([]byte, error) {
	type whole DestinationStatus
	if !d.Unknown {
		return json.Marshal(whole(d))
	}
	return json.Marshal(struct {
		Name      string `json:"name"`
		Address   string `json:"address,omitempty"`
		Condition string `json:"condition"`
		Unknown   bool   `json:"unknown"`
	}{d.Name, d.Address, d.Condition, true})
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

	endsInUse bool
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
