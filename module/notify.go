package module

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/notify"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// Notify is somewhere to send problems.
type Notify struct {
	// An http(s) URL, which gets JSON, or a Shoutrrr URL such as smtp://…. It is a
	// secret, so give it as {env.*} or {file.*}.
	URL string `json:"url"`

	// How long a problem must last before it is sent. Default: 2m.
	After caddy.Duration `json:"after,omitempty"`
}

// Heartbeat is called while an event could be stored, so that an outside service notices when it is not.
type Heartbeat struct {
	// An http(s) URL, which gets a GET. {env.*} and {file.*} are resolved.
	URL string `json:"url"`

	// At least 1s. Default: 1m.
	Interval caddy.Duration `json:"interval,omitempty"`
}

// loadNotifications leaves no URL in an exported field.
func (a *App) loadNotifications() error {
	defer func() {
		a.Notify = nil
		a.Heartbeat = nil
	}()
	for i, option := range a.Notify {
		if tooShort(option.After) {
			return fmt.Errorf("notify %d: after %w", i+1, errTooShort)
		}
		text, err := resolveURL(option.URL)
		if err != nil {
			return fmt.Errorf("notify %d %w", i+1, err)
		}
		target, err := notify.NewTarget(i+1, text, time.Duration(option.After))
		if err != nil {
			return err
		}
		if slices.ContainsFunc(a.config.Notify, func(other *notify.Target) bool { return other.ID == target.ID }) {
			return fmt.Errorf("notify %d repeats an earlier URL; give each once", i+1)
		}
		a.config.Notify = append(a.config.Notify, target)
	}
	if a.Heartbeat == nil {
		return nil
	}
	if a.Heartbeat.Interval != 0 && a.Heartbeat.Interval < caddy.Duration(time.Second) {
		return errors.New("heartbeat's interval must be at least 1s")
	}
	text, err := resolveURL(a.Heartbeat.URL)
	if err != nil {
		return fmt.Errorf("heartbeat %w", err)
	}
	a.config.Heartbeat, err = notify.NewHeartbeat(text, time.Duration(a.Heartbeat.Interval))
	return err
}

func resolveURL(text string) (string, error) {
	resolved, err := resolveSet(text)
	if err != nil && placeholderOnly.MatchString(text) {
		return "", fmt.Errorf("is %s, which is not set", text)
	}
	if err != nil {
		return "", errors.New("has a placeholder that is unknown or not set") // Caddy's error would quote part of the URL
	}
	return signature.Trim(resolved), nil
}
