package badgerstore

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
)

// logger passes on Badger's complaints, and not its chatter.
type logger struct {
	log   *slog.Logger
	store *Store
}

func (l logger) Errorf(format string, args ...any) {
	message := strings.TrimSpace(fmt.Sprintf(format, args...))
	if strings.HasPrefix(message, "Error while curlf sync") {
		// Badger only logs this, and would report the commit as durable.
		_ = l.store.fail(errors.New(message))
	}
	l.log.Error("badger: " + message)
}

func (l logger) Warningf(format string, args ...any) {
	l.log.Warn("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}
func (logger) Infof(string, ...any) {}

// Debugf is called by a compaction after each table, which is when to take back the memory that it mapped.
func (l logger) Debugf(string, ...any) { l.store.resident.trim(nil) }
