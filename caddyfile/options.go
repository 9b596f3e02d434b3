package caddyfile

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/dustin/go-humanize"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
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
			shown := "on this line"
			if optionLike.MatchString(name) {
				shown = strconv.Quote(name)
			}
			names := slices.Sorted(maps.Keys(known))
			if meant, near := human.Nearest(name, names); near {
				return d.Errf("unknown option %s; did you mean %s?", shown, meant)
			}
			return d.Errf("unknown option %s; the options here are %s", shown, strings.Join(names, ", "))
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
		if seen[name] = true; check != nil {
			if err := check(); err != nil {
				return at.wrap(err)
			}
		}
	}
	return nil
}

func repeatable(o option) option {
	o.repeatable = true
	return o
}

// one is an option with a single argument, which set must accept.
func one(takes usage, set func(string) bool) option {
	return option{arguments: func(args []string) error {
		if len(args) != 1 || args[0] == "" || !set(args[0]) {
			return takes
		}
		return nil
	}}
}

func text(into *string) option {
	return one("one value", func(arg string) bool {
		*into = arg
		return true
	})
}

func count(into *int) option {
	return one("a whole number above zero", func(arg string) bool {
		n, err := strconv.Atoi(arg)
		*into = n
		return err == nil && n > 0
	})
}

func duration(into *caddy.Duration) option {
	return one("a duration above zero, such as 30s, 5m or 7d", func(arg string) bool {
		d, err := caddy.ParseDuration(arg)
		*into = caddy.Duration(d)
		return err == nil && d > 0
	})
}

// groupedBytes is the one use of commas that cannot be a decimal mark. ParseBytes
// drops every comma, so it would read 1,5MB as 15 MB.
var groupedBytes = regexp.MustCompile(`^[0-9]{1,3}(,[0-9]{3})+$`)

func size(into *int64) option {
	return one("a size above zero, such as 10MiB or 1.5MB, with no comma", func(arg string) bool {
		if strings.Contains(arg, ",") && !groupedBytes.MatchString(arg) {
			return false
		}
		bytes, err := humanize.ParseBytes(arg)
		*into = int64(min(bytes, math.MaxInt64/4))
		return err == nil && bytes > 0
	})
}

func list(into *[]string) option {
	return option{arguments: func(args []string) error {
		if *into = append(*into, args...); len(args) == 0 {
			return usage("one or more values; if it names a {$VARIABLE}, that is unset")
		}
		return nil
	}}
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
		if *into = true; len(args) > 0 {
			return usage("no value")
		}
		return nil
	}}
}
