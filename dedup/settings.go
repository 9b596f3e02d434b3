package dedup

import (
	"context"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// ReadSetting returns a named record; the zero value if there is none.
func ReadSetting[T any](ctx context.Context, l *Ledger, name string) (T, error) {
	var value T
	data, err := l.store.Setting(ctx, name)
	if data != nil {
		err = codec.Decode(data, &value)
	}
	return value, err
}

// UpdateSetting changes a named record atomically. One that is absent or
// damaged starts from the zero value.
func UpdateSetting[T any](ctx context.Context, l *Ledger, name string, update func(*T)) error {
	return l.store.EditSetting(ctx, name, func(old []byte) []byte {
		value := new(T)
		if codec.Decode(old, value) != nil {
			value = new(T)
		}
		update(value)
		return codec.Encode(value)
	})
}

// ReadSettings returns the records whose names start with prefix, without any that is damaged.
func ReadSettings[T any](ctx context.Context, l *Ledger, prefix string) (map[string]T, error) {
	settings, err := l.store.Settings(ctx, prefix)
	values := make(map[string]T, len(settings))
	for name, data := range settings {
		var value T
		if codec.Decode(data, &value) == nil {
			values[name] = value
		}
	}
	return values, err
}

// DeleteSetting removes a named record.
func (l *Ledger) DeleteSetting(ctx context.Context, name string) error {
	return l.EditSetting(ctx, name, func([]byte) []byte { return nil })
}

// Settings returns every named record, encoded.
func (l *Ledger) Settings(ctx context.Context) (map[string][]byte, error) {
	return l.store.Settings(ctx, "")
}

// EditSetting is [Store.EditSetting].
func (l *Ledger) EditSetting(ctx context.Context, name string, edit func(old []byte) []byte) error {
	return l.store.EditSetting(ctx, name, edit)
}
