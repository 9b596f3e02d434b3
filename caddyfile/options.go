package caddyfile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/module"
)

// option reads one line of a block. Its errors never quote an argument, as
// Caddy's own do: any of them could be a secret on the wrong line.
type option struct {
	// Either arguments takes the rest of the line, or block reads on by itself.
	arguments  func([]string) error
	block      func() error
	repeatable bool
}

type options map[string]option

// usage is the error of an option whose arguments are not what it says.
type usage string

func (u usage) Error() string { return "takes " + string(u) }

type position struct {
	file string
	line int
}

func here(d *caddyfile.Dispenser) position { return position{d.File(), d.Line()} }

func (p position) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

func (p position) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w, at %s", err, p)
}

var optionLike = regexp.MustCompile(`^[a-zA-Z_-]{1,20}$`)

// parseBlock reads a block of options. check, if not nil, runs after each, so
// that a senseless value is reported at its own line.
func parseBlock(d *caddyfile.Dispenser, check func() error, known options) error {
	seen := map[string]bool{}
	for nesting := d.Nesting(); d.NextBlock(nesting); {
		name, at := d.Val(), here(d)
		option, found := known[name]
		switch {
		case !found:
			return d.WrapErr(known.refuse(name))
		case seen[name] && !option.repeatable:
			return d.Errf("%s is repeated; give it once", name)
		case option.block != nil:
			if err := option.block(); err != nil {
				return err
			}
		default:
			if err := option.arguments(d.RemainingArgs()); err != nil {
				return at.wrap(fmt.Errorf("%s %w", name, err))
			}
		}
		seen[name] = true
		if check != nil {
			if err := check(); err != nil {
				return at.wrap(err)
			}
		}
	}
	return nil
}

// blocks says where options belong, for one that is written in another block.
var blocks = []struct{ place, options string }{
	{"the bonafide_webhooks block of the global options, at the top of the Caddyfile", "encryption_key heartbeat min_free_disk notify retention store"},
	{"a site's bonafide_webhooks block", "app_secret deliver endpoint_id events expect_every fields keep_headers max_body mode name secret secret_file sender timeout tolerance"},
	{"the block of a deliver line", "app_secret concurrency events header ordered rate retry_for route timeout when"},
	{"the block of a notify line", "after"},
	{"a fields block", "created_at envelope external_id type"},
	{"a bonafide_inspector block", "read_only user"},
}

// refuse explains why name is not one of these options.
func (known options) refuse(name string) error {
	for _, block := range blocks {
		if slices.Contains(strings.Fields(block.options), name) {
			return fmt.Errorf("%s is not an option here; it goes in %s", name, block.place)
		}
	}
	shown := "on this line"
	if optionLike.MatchString(name) {
		shown = strconv.Quote(name)
	}
	names := slices.Sorted(maps.Keys(known))
	if meant, near := human.Nearest(name, names); near {
		return fmt.Errorf("unknown option %s; did you mean %s?", shown, meant)
	}
	return fmt.Errorf("unknown option %s; the options here are %s", shown, strings.Join(names, ", "))
}

func repeatable(o option) option {
	o.repeatable = true
	return o
}

func text(into *string) option {
	return option{arguments: func(args []string) error {
		if len(args) != 1 || args[0] == "" {
			return usage("one value")
		}
		*into = args[0]
		return nil
	}}
}

// value is an option whose one value may have spaces, as "30 days" has.
func value[T any](into *T, parse func(string) (T, error)) option {
	return option{arguments: func(args []string) (err error) {
		joined := strings.Join(args, " ")
		if strings.TrimSpace(joined) == "" {
			return usage("a value; if it names a {$VARIABLE}, that is unset")
		}
		*into, err = parse(joined)
		return err
	}}
}

func duration(into *caddy.Duration) option { return value(into, module.ParseDuration) }

// keyword leaves it to the block's check to say which words there are.
func keyword(into *string) option {
	return value(into, func(text string) (string, error) { return human.Keyword(text), nil })
}

// phrase leaves it to the block's check to read the words.
func phrase(into *string) option {
	return value(into, func(text string) (string, error) { return text, nil })
}

// verbatim takes each argument whole, as a secret must be: it may have a comma.
func verbatim(into *[]string) option {
	return option{arguments: func(args []string) error {
		if len(args) == 0 {
			return usage("one or more values; if it names a {$VARIABLE}, that is unset")
		}
		*into = append(*into, args...)
		return nil
	}}
}

// list takes values between spaces or commas.
func list(into *[]string) option {
	return option{arguments: func(args []string) error { return verbatim(into).arguments(human.List(args...)) }}
}

func header(into *map[string][]string) option {
	return option{arguments: func(args []string) error {
		if len(args) != 2 {
			return usage(`a name and one value, as in: header Authorization "Bearer {env.TOKEN}"`)
		}
		if *into == nil {
			*into = map[string][]string{}
		}
		name, value := args[0], args[1]
		(*into)[name] = append((*into)[name], value)
		return nil
	}}
}

func flag(into *bool) option {
	return option{arguments: func(args []string) error {
		*into = true
		if len(args) > 0 {
			return usage("no value")
		}
		return nil
	}}
}
