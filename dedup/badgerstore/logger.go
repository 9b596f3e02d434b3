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
func (logger) Infof(string, ...any)  {}
func (logger) Debugf(string, ...any) {}
