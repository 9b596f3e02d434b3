package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// pathFlags are the flags, of any command, that name a file or a directory. A shell leaves the "~" in --flag=~/x alone.
var pathFlags = []string{"body", "config", "file", "headers", "key-file", "secret-file", "store", "to-ca"}

// typedValue gives a flag its value in the form that pflag reads.
type typedValue struct {
	pflag.Value
	rewrite func(string) (string, error)
}

func (v typedValue) Set(text string) error {
	text, err := v.rewrite(text)
	if err != nil {
		return fmt.Errorf("it %w", err)
	}
	return v.Value.Set(text)
}

// readAsTyped has a flag read a duration or a path as the Caddyfile does.
func readAsTyped(flag *pflag.Flag) {
	switch kind := flag.Value.Type(); {
	case kind == "duration":
		flag.Value = typedValue{flag.Value, func(text string) (string, error) {
			duration, err := human.ParseDuration(text)
			return duration.String(), err
		}}
	case kind == "string" && slices.Contains(pathFlags, flag.Name):
		flag.Value = typedValue{flag.Value, human.Path}
	}
}

// expandPath is for a path that is an argument.
func expandPath(text string) (string, error) {
	path, err := human.Path(text)
	if err != nil {
		return "", fmt.Errorf("%s %w", text, err)
	}
	return path, nil
}
