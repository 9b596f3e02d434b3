package module

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"

	"github.com/caddyserver/caddy/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
)

// newClient returns the sender of a destination that has a URL, and where it sends.
func (d *Destination) newClient(connections int) (*delivery.Client, delivery.Address, error) {
	text, err := resolveCredential(d.URL, anyBraces)
	if err != nil {
		return nil, delivery.Address{}, fmt.Errorf("its URL: %w", err)
	}
	address, err := delivery.ParseAddress(text)
	if err != nil {
		return nil, address, fmt.Errorf("its URL %w", err)
	}
	header, err := d.resolveHeader()
	if err != nil {
		return nil, address, err
	}
	if address.URL.User != nil && header.Get("Authorization") != "" {
		return nil, address, errors.New("its URL has a user, which header Authorization would replace; keep one of them")
	}
	client := delivery.NewClient(address, connections, true)
	client.SetHeader(header)
	return client, address, nil
}

func (d *Destination) resolveHeader() (http.Header, error) {
	header := http.Header{}
	for _, name := range slices.Sorted(maps.Keys(d.Header)) {
		if len(d.Header[name]) == 0 {
			return nil, fmt.Errorf("header %s has no value; give it one", name)
		}
		for _, text := range d.Header[name] {
			value, err := resolveCredential(text, dottedName)
			if err != nil {
				return nil, fmt.Errorf("header %s: %w", name, err)
			}
			if err := delivery.AddHeader(header, name, value); err != nil {
				return nil, err
			}
		}
	}
	return header, nil
}

// What counts as a placeholder. A header's other braces are text, such as JSON.
var (
	anyBraces  = regexp.MustCompile(`\{[^{}]*\}`)
	dottedName = regexp.MustCompile(`\{\w+\.[^{}]*\}`)
)

// resolveCredential is resolveSet for text that may hold a password. Caddy's error
// for an unknown placeholder would quote whatever part of that is between braces.
func resolveCredential(text string, placeholder *regexp.Regexp) (string, error) {
	replacer := caddy.NewReplacer()
	for _, found := range placeholder.FindAllString(text, -1) {
		if _, known := replacer.Get(found[1 : len(found)-1]); !known {
			return "", errors.New("it has a placeholder that is not known at load; use {env.NAME} or {file./full/path}, and in a URL write a brace as %7B or %7D")
		}
	}
	resolved, err := replacer.ReplaceOrErr(text, true, false)
	if err != nil {
		return "", fmt.Errorf("%w; check that it is set", err)
	}
	return resolved, nil
}
