package rig

import (
	"errors"
	"os"
	"testing"
)

// Require ends a test if err is not nil. A missing program skips it, except in CI.
func Require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrMissing) && os.Getenv("CI") == "" {
		t.Skipf("skipped, as %v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
