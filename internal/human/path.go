package human

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
)

var shellVariable = regexp.MustCompile(`^(\$[A-Za-z_]\w*|%\w+%)([/\\]|$)`)

// Path expands the "~" or "~user" at the start of a path, where no shell has.
// It refuses a shell's variable there, which would quietly name a new directory.
func Path(path string) (string, error) {
	if shellVariable.MatchString(path) && !exists(path) {
		return "", errors.New("starts with a variable that only a shell expands; write the whole path, or {env.NAME} in a config")
	}
	if !strings.HasPrefix(path, "~") {
		return path, nil
	}
	// It may be a store that was made when "~" was read as it stands. To pass it over would lose its backlog.
	if exists(path) {
		literal, _ := filepath.Abs(path) // it exists
		return "", fmt.Errorf("could be in the home directory, or be %s; move that one, or write its whole path", literal)
	}
	name, rest, _ := strings.Cut(filepath.ToSlash(path[1:]), "/")
	home, err := homeOf(name)
	if err != nil {
		return "", fmt.Errorf("starts with ~, but the home directory is unknown (%w); write the whole path", err)
	}
	return filepath.Join(home, rest), nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func homeOf(name string) (string, error) {
	if name == "" {
		return os.UserHomeDir()
	}
	account, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return account.HomeDir, nil
}
