package signature

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

const maxFileBytes = 1 << 20

var (
	lineBreak     = regexp.MustCompile(`\r\n?|\n`)
	spacedComment = regexp.MustCompile(`\s#`)
	// The owner is in the comment, so that nodes of an older version can read the same file.
	ownerNote = regexp.MustCompile(`(?i)[#\s]endpoint\s*=\s*["']?([^\s#,;"']+)`)
)

// Line is one line of a secret file: `<secret> [until <time>] [# comment]`.
type Line struct {
	Secret  string // empty on a blank or comment line
	Until   time.Time
	Comment string // with its "#"
}

// Owner returns the id that "endpoint=<id>" in the comment gives, if any.
func (l Line) Owner() string {
	note := ownerNote.FindStringSubmatch(l.Comment)
	if note == nil {
		return ""
	}
	return note[1]
}

// OwnedBy returns the line with its owner recorded, unless it has one or id is empty.
func (l Line) OwnedBy(id string) Line {
	if l.Owner() == "" && id != "" {
		l.Comment = strings.TrimSpace("# endpoint=" + id + " " + l.Comment)
	}
	return l
}

// CanOwn reports whether a line can record id as its owner.
func CanOwn(id string) bool { return id != "" && Line{}.OwnedBy(id).Owner() == id }

// String renders the line as it is saved, secret included.
func (l Line) String() string {
	text := l.Secret
	if !l.Until.IsZero() {
		text += " until " + l.Until.UTC().Format(time.RFC3339)
	}
	return strings.TrimSpace(text + " " + l.Comment)
}

// ParseLine splits a line without judging its secret.
func ParseLine(text string) (Line, error) { return Format{}.parseLine(text) }

// commentStart returns where a line's comment starts, or -1. A secret that a user chose, as GitHub's is, may have "#" in it.
func (f Format) commentStart(line string) int {
	secret := Trim(line)
	isBase64 := (f.Scheme == Standard && !f.AnyScheme) || strings.HasPrefix(strings.TrimPrefix(secret, "v1,"), SecretPrefix)
	if isBase64 || strings.HasPrefix(secret, "#") {
		return strings.IndexByte(line, '#')
	}
	if at := spacedComment.FindStringIndex(line); at != nil {
		return at[0]
	}
	return -1
}

func (f Format) parseLine(text string) (Line, error) {
	var line Line
	if at := f.commentStart(text); at >= 0 {
		line.Comment = strings.TrimSpace(text[at:])
		text = text[:at]
	}
	// Where the text is the key, these would become part of it, and nothing would verify.
	if strings.ContainsAny(text, "\x00\x1b") {
		return Line{}, errors.New("has a terminal's colour codes or NUL bytes; save the file again as plain UTF-8 text")
	}
	fields := strings.Fields(Trim(text))
	switch {
	case len(fields) == 0:
	case len(fields) == 1:
		line.Secret = fields[0]
	case strings.EqualFold(fields[1], "until"):
		until, err := parseUntil(Trim(strings.Join(fields[2:], " ")))
		if err != nil {
			return Line{}, err
		}
		line.Secret = Trim(fields[0])
		line.Until = until
	default:
		return Line{}, errors.New(`is not "<secret>" or "<secret> until <time>"; put one secret on each line`)
	}
	return line, nil
}

// ReadLines returns the lines of a file of secrets.
func ReadLines(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(human.Text(file), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over 1 MiB, so it is not a file of secrets", path)
	}
	return lineBreak.Split(strings.TrimRight(string(text), "\r\n"), -1), nil
}

// ReadFile returns the good secrets of a file, and an error that names each bad line.
func ReadFile(path string, format Format) ([]Secret, error) {
	lines, err := ReadLines(path)
	if err != nil {
		return nil, fmt.Errorf("secret file: %w", err)
	}
	var (
		secrets  []Secret
		problems []error
	)
	for i, text := range lines {
		line, err := format.parseLine(text)
		if err == nil && line.Secret == "" {
			continue
		}
		var secret Secret
		if err == nil {
			secret, err = format.Parse(line.Secret)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("secret file %s: line %d %w", path, i+1, err))
			continue
		}
		secret.Until = line.Until
		secret.File = path
		secret.Owner = line.Owner()
		secrets = append(secrets, secret)
	}
	return secrets, errors.Join(problems...)
}

// parseUntil takes only a time that is the same whenever and wherever the file is read.
// Its error quotes nothing, as the text may be a second secret.
func parseUntil(text string) (time.Time, error) {
	now := time.Now()
	here, err := human.ParseTime(text, now.UTC())
	elsewhere, _ := human.ParseTime(text, now.In(time.FixedZone("", 3600)))
	if err != nil || here.Relative || !here.Start.Equal(elsewhere.Start) {
		return time.Time{}, errors.New(`needs a date, a clock time and a zone after "until", such as 2027-01-31T12:00:00Z`)
	}
	return here.Start, nil
}
