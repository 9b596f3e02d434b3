package rig

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
)

// NodeProject returns a folder in which the scripts of source can run. They and their npm
// packages are in the user's cache, so nothing is written in source.
func NodeProject(source string) (string, error) {
	if err := Need("node", "npm"); err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	manifests := []string{filepath.Join(source, "package.json"), filepath.Join(source, "package-lock.json")}
	packages, err := cachedCopy(filepath.Join(cache, "caddy-bonafide", "npm"), manifests, func(dir string) error {
		_, err := Run(dir, "npm", "ci", "--no-audit", "--no-fund", "--ignore-scripts")
		return err
	})
	if err != nil {
		return "", err
	}
	scripts, err := filepath.Glob(filepath.Join(source, "*.js"))
	if err != nil {
		return "", err
	}
	// Node looks upward for package.json and node_modules, so a changed script needs no new install.
	return cachedCopy(packages, scripts, func(string) error { return nil })
}

// cachedCopy returns a folder under parent that has copies of files and is named for their content.
// A new one is prepared aside and then renamed, so a concurrent or killed run never leaves half of one.
func cachedCopy(parent string, files []string, prepare func(dir string) error) (string, error) {
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(parent, "draft-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)

	hash := sha256.New()
	for _, path := range files {
		content, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		name := filepath.Base(path)
		hash.Write([]byte(name))
		hash.Write(content)
		if err := os.WriteFile(filepath.Join(draft, name), content, 0o644); err != nil {
			return "", err
		}
	}
	dir := filepath.Join(parent, hex.EncodeToString(hash.Sum(nil)[:8]))
	if exists(dir) {
		return dir, nil
	}
	if err := prepare(draft); err != nil {
		return "", err
	}
	if err := os.Rename(draft, dir); err != nil && !exists(dir) { // another run may have been first
		return "", err
	}
	return dir, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
