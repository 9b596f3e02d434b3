package module

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// This file has the JSON config take its values as the Caddyfile does: "1y",
// "10 MiB", "Live", "a,b", "~/x". Each method lays the fields that need it over those of its type.

// ParseDuration reads the value of an option that is a duration above zero.
func ParseDuration(text string) (caddy.Duration, error) {
	duration, err := human.ParseDuration(text)
	if err == nil && duration <= 0 {
		err = errors.New("must be a duration above zero")
	}
	return caddy.Duration(duration), err
}

// ParseRetention also reads "off" and "forever", which keep everything.
func ParseRetention(text string) (caddy.Duration, error) {
	if word := human.Keyword(text); word == "off" || word == "forever" {
		return caddy.Duration(-time.Second), nil
	}
	if err := human.CheckAge(text); err != nil {
		return 0, err
	}
	return ParseDuration(text)
}

// typedField is a field whose JSON string parse reads. Any other JSON is read as usual.
type typedField[T any] struct {
	name  string
	into  *T
	parse func(string) (T, error)
}

func (f *typedField[T]) UnmarshalJSON(data []byte) (err error) {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, f.into)
	}
	*f.into, err = f.parse(text)
	if err != nil {
		return fmt.Errorf("%s %w", f.name, err)
	}
	return nil
}

type (
	durationField = typedField[caddy.Duration]
	sizeField     = typedField[int64]
	textField     = typedField[string]
)

// orNotPositive lets a JSON duration be zero, for the default, or negative, as its number can.
func orNotPositive(parse func(string) (caddy.Duration, error)) func(string) (caddy.Duration, error) {
	return func(text string) (caddy.Duration, error) {
		if duration, err := human.ParseDuration(text); err == nil && duration <= 0 {
			return caddy.Duration(duration), nil
		}
		return parse(text)
	}
}

func typedDuration(name string, into *caddy.Duration) *durationField {
	return &durationField{name, into, orNotPositive(ParseDuration)}
}

// listField is an array of strings or one string, in which commas also separate.
type listField struct {
	name string
	into *[]string
}

func (f *listField) UnmarshalJSON(data []byte) error {
	texts := make([]string, 1)
	if json.Unmarshal(data, &texts[0]) != nil && json.Unmarshal(data, &texts) != nil {
		return fmt.Errorf("%s is not a list of strings", f.name)
	}
	*f.into = human.List(texts...)
	if len(texts) > 0 && len(*f.into) == 0 {
		return fmt.Errorf("%s is blank; give it values, or leave it out", f.name)
	}
	return nil
}

// unmarshalFields names a field of the wrong type as the config does, without the Go types on the way to it.
func unmarshalFields[T any](data []byte, fields *T) error {
	err := caddy.StrictUnmarshalJSON(data, fields)
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok || wrong.Field == "" {
		return err
	}
	name := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
	kind, _, _ := strings.Cut(wrong.Value, " ") // the value itself may follow, and be a secret
	return fmt.Errorf("%s cannot be this JSON %s; its type is %s", name, kind, wrong.Type)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (a *App) UnmarshalJSON(data []byte) error {
	type plain App
	return unmarshalFields(data, &struct {
		*plain
		Retention   *durationField `json:"retention"`
		MinFreeDisk *sizeField     `json:"min_free_disk"`
	}{
		plain:       (*plain)(a),
		Retention:   &durationField{"retention", &a.Retention, orNotPositive(ParseRetention)},
		MinFreeDisk: &sizeField{"min_free_disk", &a.MinFreeDisk, human.ParseSize},
	})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Store) UnmarshalJSON(data []byte) error {
	type plain Store
	return unmarshalFields(data, &struct {
		*plain
		Badger *textField `json:"badger"`
	}{(*plain)(s), &textField{"the store's directory", &s.Badger, human.Path}})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (n *Notify) UnmarshalJSON(data []byte) error {
	type plain Notify
	return unmarshalFields(data, &struct {
		*plain
		After *durationField `json:"after"`
	}{(*plain)(n), typedDuration("after", &n.After)})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (h *Heartbeat) UnmarshalJSON(data []byte) error {
	type plain Heartbeat
	return unmarshalFields(data, &struct {
		*plain
		Interval *durationField `json:"interval"`
	}{(*plain)(h), typedDuration("interval", &h.Interval)})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (h *Handler) UnmarshalJSON(data []byte) error {
	type plain Handler
	err := unmarshalFields(data, &struct {
		*plain
		KeepHeaders *listField     `json:"keep_headers"`
		SecretFile  *textField     `json:"secret_file"`
		Tolerance   *durationField `json:"tolerance"`
		MaxBody     *sizeField     `json:"max_body"`
		Timeout     *durationField `json:"timeout"`
		Events      *listField     `json:"events"`
		ExpectEvery *durationField `json:"expect_every"`
	}{
		plain:       (*plain)(h),
		KeepHeaders: &listField{"keep_headers", &h.KeepHeaders},
		SecretFile:  &textField{"secret_file", &h.SecretFile, human.Path},
		Tolerance:   typedDuration("tolerance", &h.Tolerance),
		MaxBody:     &sizeField{"max_body", &h.MaxBody, human.ParseSize},
		Timeout:     typedDuration("timeout", &h.Timeout),
		Events:      &listField{"events", &h.Events},
		ExpectEvery: typedDuration("expect_every", &h.ExpectEvery),
	})
	h.Mode = human.Keyword(h.Mode)
	return err
}

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Destination) UnmarshalJSON(data []byte) error {
	type plain Destination
	return unmarshalFields(data, &struct {
		*plain
		Events   *listField     `json:"events"`
		Timeout  *durationField `json:"timeout"`
		RetryFor *durationField `json:"retry_for"`
	}{
		plain:    (*plain)(d),
		Events:   &listField{"events", &d.Events},
		Timeout:  typedDuration("timeout", &d.Timeout),
		RetryFor: typedDuration("retry_for", &d.RetryFor),
	})
}
