// Package problem names the ways in which events stop reaching an app.
package problem

import (
	"strings"
	"time"
)

// Kind is a stable name for a sort of problem. docs/problems.md lists them.
type Kind string

// The kinds.
const (
	StoreUnavailable   Kind = "store_unavailable"
	StoreDamaged       Kind = "store_damaged"
	DiskLow            Kind = "disk_low"
	RestoreUnfinished  Kind = "restore_unfinished"
	Unavailable        Kind = "unavailable"
	NothingVerifies    Kind = "nothing_verifies"
	Silence            Kind = "silence"
	FilterMatchesNone  Kind = "filter_matches_none"
	TypeUnreadable     Kind = "type_unreadable"
	DestinationFailing Kind = "destination_failing"
	DestinationPaused  Kind = "destination_paused"
	DestinationRemoved Kind = "destination_removed"
	Throttled          Kind = "destination_throttled"
	BacklogOld         Kind = "backlog_old"
	DeliveriesFailed   Kind = "deliveries_failed"
	NoSecret           Kind = "no_secret"
	SecretFile         Kind = "secret_file"
	Rotation           Kind = "rotation"
	SecretExpiring     Kind = "secret_expiring"
	SecretUnneeded     Kind = "secret_unneeded"
	NotifyFailing      Kind = "notify_failing"
	HeartbeatFailing   Kind = "heartbeat_failing"
)

// Problem is something that the operator should act on. It has no personal data and no secret.
type Problem struct {
	Kind        Kind   `json:"kind"`
	Endpoint    string `json:"endpoint"`
	Destination string `json:"destination"`
	// Subject tells apart problems of one kind in one place, such as those of two secrets.
	Subject string `json:"-"`

	Since  time.Time `json:"since"`
	LastAt time.Time `json:"last_at"`
	// Count is of what the summary counts: attempts, events or requests. It is at least 1.
	Count int `json:"count"`

	Summary string `json:"summary"`
	Remedy  string `json:"remedy"`

	// Passing is true while it is likely to clear by itself, so that nobody need be woken.
	Passing bool `json:"-"`
}

// Key is the same for as long as the problem lasts.
func (p Problem) Key() string {
	return strings.Join([]string{string(p.Kind), p.Endpoint, p.Destination, p.Subject}, "/")
}

// String is the summary and then the remedy.
func (p Problem) String() string { return p.Summary + " " + p.Remedy }
