package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// Settings implements [dedup.Store].
func (s *Store) Settings(ctx context.Context, prefix string) (map[string][]byte, error) {
	settings := map[string][]byte{}
	err := s.sendPrepared(ctx, func(statements *pgx.Batch) {
		var (
			name  text
			value []byte
		)
		statement := statements.Queue(`SELECT key, value FROM bonafide_settings WHERE left(key, length($1)) = $1`, escape(prefix))
		each(statement, func() { settings[string(name)] = value }, &name, &value)
	})
	return settings, err
}

// Setting implements [dedup.Store].
func (s *Store) Setting(ctx context.Context, name string) (value []byte, err error) {
	err = s.sendPrepared(ctx, func(statements *pgx.Batch) {
		scan(statements.Queue(`SELECT value FROM bonafide_settings WHERE key = $1`, escape(name)), &value)
	})
	return value, err
}

// EditSetting implements [dedup.Store].
func (s *Store) EditSetting(ctx context.Context, name string, edit func([]byte) []byte) error {
	key := escape(name)
	err := s.call(ctx, callTimeout, func(ctx context.Context, conn *pgx.Conn) error {
		var old []byte
		err := roundTrip(ctx, conn, func(statements *pgx.Batch) {
			begin(statements, usualIdleLimit, true)
			statements.Queue(`SELECT pg_advisory_xact_lock('bonafide_settings'::regclass::int, hashtext($1))`, key)
			scan(statements.Queue(`DELETE FROM bonafide_settings WHERE key = $1 RETURNING value`, key), &old)
		})
		if err != nil {
			return err
		}
		value := edit(old)
		return roundTrip(ctx, conn, func(statements *pgx.Batch) {
			if value != nil {
				statements.Queue(`INSERT INTO bonafide_settings (key, value) VALUES ($1, $2)`, key, value)
			}
			statements.Queue(`COMMIT`)
		})
	})
	if err == nil {
		s.signalChange(dedup.QueuesOfSetting(name))
	}
	return err
}
