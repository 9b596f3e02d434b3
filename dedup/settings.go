package dedup

import "context"

// ReadSetting returns a named record; the zero value if there is none.
func ReadSetting[T any](ctx context.Context, l *Ledger, name string) (T, error) {
	var value T
	settings, err := l.store.Settings(ctx, name)
	if data, found := settings[name]; found {
		err = Decode(data, &value)
	}
	return value, err
}

// UpdateSetting changes a named record atomically. One that is absent or
// damaged starts from the zero value.
func UpdateSetting[T any](ctx context.Context, l *Ledger, name string, update func(*T)) error {
	return l.store.EditSetting(ctx, name, func(old []byte) []byte {
		value := new(T)
		if Decode(old, value) != nil {
			value = new(T)
		}
		update(value)
		return Encode(value)
	})
}
