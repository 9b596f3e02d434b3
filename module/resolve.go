package module

import (
	"fmt"
	"regexp"

	"github.com/caddyserver/caddy/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// resolve expands {env.*} and {file.*}; one that is unset gives "".
func resolve(text string) string { return caddy.NewReplacer().ReplaceKnown(text, "") }

// resolveSet refuses a placeholder that is unset, which would quietly name another place.
func resolveSet(text string) (string, error) {
	resolved, err := caddy.NewReplacer().ReplaceOrErr(text, true, true)
	if err != nil {
		return "", fmt.Errorf("%w; check that it is set", err)
	}
	return resolved, nil
}

// resolvePath also expands a "~" that a placeholder brings.
func resolvePath(text string) (string, error) {
	path, err := resolveSet(text)
	if err != nil {
		return "", err
	}
	return human.Path(path)
}

var placeholderOnly = regexp.MustCompile(`^\{(env|file)\.[^{}]+\}$`)

// resolveSecrets parses the values of an option. An error names which one by
// its position, and by its placeholder if it is one.
func resolveSecrets(option string, texts []string, parse func(string) (signature.Secret, error)) ([]signature.Secret, error) {
	var secrets []signature.Secret
	for i, text := range texts {
		secret, err := parse(resolve(text))
		if err == nil {
			secrets = append(secrets, secret)
			continue
		}
		if placeholderOnly.MatchString(text) {
			return nil, fmt.Errorf("%s %d, %s, %w", option, i+1, text, err)
		}
		return nil, fmt.Errorf("%s %d %w", option, i+1, err)
	}
	return secrets, nil
}
