package rig

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestCachedCopy(t *testing.T) {
	cache := t.TempDir()
	lock := filepath.Join(t.TempDir(), "lock")
	Require(t, os.WriteFile(lock, []byte("one"), 0o600))
	install := func(dir string) error { return os.WriteFile(filepath.Join(dir, "installed"), nil, 0o600) }
	fail := func(string) error { return errors.New("no network") }

	if _, err := cachedCopy(cache, []string{lock}, fail); err == nil {
		t.Fatal("a failed install went unreported")
	}
	var runs sync.WaitGroup
	for range 8 {
		runs.Go(func() {
			dir, err := cachedCopy(cache, []string{lock}, install)
			if err != nil || !exists(filepath.Join(dir, "installed")) {
				t.Errorf("a concurrent run got no whole install: %v", err)
			}
		})
	}
	runs.Wait()
	if entries, _ := os.ReadDir(cache); len(entries) != 1 {
		t.Errorf("the cache has %v, want one folder", entries)
	}
	if _, err := cachedCopy(cache, []string{lock}, fail); err != nil {
		t.Error("the same lock file was installed again")
	}
	Require(t, os.WriteFile(lock, []byte("two"), 0o600))
	if _, err := cachedCopy(cache, []string{lock}, fail); err == nil {
		t.Error("a changed lock file was not installed")
	}
}
