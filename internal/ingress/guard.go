package ingress

import (
	"errors"
	"net/url"
	"path"
	"strings"
)

// Guard is a path together with its aliases: the spellings that some app would
// route to the same handler.
type Guard struct {
	path   string // as configured, unescaped; empty if it ended in "*"
	base   string // in lower case, without a final slash
	prefix bool   // whatever follows base is guarded
}

// NewGuard guards a path, or with a final "*", all that starts with it.
func NewGuard(pattern string) (Guard, error) {
	stem, prefix := strings.CutSuffix(pattern, "*")
	stem, err := url.PathUnescape(stem)
	if err != nil || !strings.HasPrefix(stem, "/") || strings.ContainsAny(stem, "*{}?#;\\") || hasDotSegment(stem) || strings.Contains(stem, "//") {
		return Guard{}, errors.New(`must be a plain path such as /hooks/bona-fide, with "*" only at its end; use a named matcher for anything else`)
	}
	return GuardOf(stem, prefix), nil
}

// GuardOf guards an unescaped path or, with prefix, all that starts with it.
func GuardOf(path string, prefix bool) Guard {
	g := Guard{base: strings.ToLower(strings.TrimSuffix(path, "/")), prefix: prefix && !strings.HasSuffix(path, "/")}
	if !prefix {
		g.path = path
	}
	return g
}

// Path returns the guarded path, escaped; empty if it is a pattern.
func (g Guard) Path() string { return (&url.URL{Path: g.path}).EscapedPath() }

// Overlaps reports whether some request is guarded by both.
func (g Guard) Overlaps(other Guard) bool {
	return g.continuedBy(other.base) || other.continuedBy(g.base)
}

// Covers reports whether a request's decoded path is guarded. Caddy matches a
// cleaned path and forwards the raw one, so every reading of it counts.
func (g Guard) Covers(requestPath string) bool { return anyReading(requestPath, g.continuedBy) }

// OccursIn is [Guard.Covers] for a guarded path that may have anything before it.
func (g Guard) OccursIn(requestPath string) bool {
	return anyReading(requestPath, func(lowerPath string) bool {
		for i := range len(lowerPath) {
			if g.continuedBy(lowerPath[i:]) {
				return true
			}
		}
		return false
	})
}

// Encloses reports whether a path goes on from the guarded one with a name of its own.
func (g Guard) Encloses(requestPath string) bool {
	rest, found := strings.CutPrefix(strings.ToLower(requestPath), g.base+"/")
	return found && rest != ""
}

func anyReading(requestPath string, matches func(lowerPath string) bool) bool {
	raw := strings.ToLower(requestPath)
	if matches(raw) || matches(path.Clean(raw)) {
		return true
	}
	if !strings.ContainsAny(raw, `\;`) && !strings.Contains(raw, "//") {
		return false
	}
	plain := "/" + strings.Join(segments(raw), "/")
	return matches(plain) || matches(path.Clean(plain))
}

func (g Guard) continuedBy(lowerPath string) bool {
	rest, found := strings.CutPrefix(lowerPath, g.base)
	// Besides the separators, some routers trim spaces or stop at a control byte.
	return found && (g.prefix || rest == "" || rest[0] <= ' ' || strings.IndexByte(`/.;\?#`, rest[0]) >= 0)
}

// segments splits a path as the most lenient server would: at backslashes too,
// without ";parameters", and skipping empty segments.
func segments(p string) (kept []string) {
	for segment := range strings.FieldsFuncSeq(p, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(segment, ";"); name != "" {
			kept = append(kept, name)
		}
	}
	return kept
}

func hasDotSegment(p string) bool {
	if !strings.Contains(p, ".") {
		return false
	}
	for _, segment := range segments(p) {
		if segment == "." || segment == ".." {
			return true
		}
	}
	return false
}
