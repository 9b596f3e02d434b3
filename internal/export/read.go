package export

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup/backup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// Source yields records, oldest first. An error of type [*LineError] is of one
// record, and more may follow; any other is the last thing yielded.
type Source = iter.Seq2[*Record, error]

// LineError is a damaged record of an export.
type LineError struct {
	// Line is where the record starts.
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d is damaged: %v", e.Line, e.Err) }

// Read returns the records of an export, also after jq or an editor has indented
// them or put them in an array. It goes on past a damaged one.
func Read(from io.Reader) Source {
	return func(yield func(*Record, error) bool) {
		file := bufio.NewReader(from)
		if err := checkKind(file); err != nil {
			yield(nil, err)
			return
		}
		for p, err := range passages(file) {
			if err != nil {
				yield(nil, err)
				return
			}
			if !p.yieldRecords(yield) {
				return
			}
		}
	}
}

// checkKind refuses the binary files that are taken for an export, each line of which would count as a damaged record.
func checkKind(file *bufio.Reader) error {
	start, err := file.Peek(len(backup.Prefix))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("reading line 1: %w", err)
	case string(start) == backup.Prefix:
		return errors.New("this is a backup, not an export; load it with restore FILE --store DIR, and replay from --store DIR")
	case event.Gzipped(start):
		return errors.New("the file is gzipped; pipe it through gunzip, and give --file -")
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return errors.New("the file is a zip archive; unzip it first")
	default:
		return nil
	}
}

// passage is one line of a file, or the lines of one indented object.
type passage struct {
	line int
	text []byte
}

// passages goes by the layout and not by the brackets, since one lost bracket
// or quote would then take the rest of the file with it. A text is valid until the next.
func passages(from io.Reader) iter.Seq2[passage, error] {
	return func(yield func(passage, error) bool) {
		lines := bufio.NewScanner(human.Text(from))
		lines.Buffer(make([]byte, 64<<10), MaxLineBytes)
		var (
			number int
			object indentedObject
		)
		for lines.Scan() {
			number++
			text, indent := trimLine(lines.Bytes())
			if object.cutShortBy(text, indent) && !yield(object.take(), nil) {
				return
			}
			more := true
			switch {
			case object.begun():
				object.text = append(append(object.text, '\n'), text...)
				if object.endsWith(text, indent) {
					more = yield(object.take(), nil)
				}
			case string(text) == "{":
				object = indentedObject{passage{number, []byte("{")}, indent}
			case !isFiller(text):
				more = yield(passage{number, text}, nil)
			}
			if !more {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(passage{}, fmt.Errorf("reading line %d: %w", number+1, err))
		} else if object.begun() {
			yield(object.take(), nil)
		}
	}
}

// isFiller reports whether a line is empty, an array's bracket, or the fence of a Markdown block.
func isFiller(text []byte) bool {
	return len(bytes.Trim(text, "[],")) == 0 || bytes.HasPrefix(text, []byte("```"))
}

// trimLine also drops a BOM, which past the start is that of a file joined to this one.
func trimLine(line []byte) (text []byte, indent int) {
	line = bytes.TrimPrefix(line, []byte("\ufeff"))
	text = bytes.TrimLeft(line, " \t")
	return bytes.TrimSpace(text), len(line) - len(text)
}

// indentedObject collects the lines from a lone "{" to the "}" below it.
type indentedObject struct {
	passage
	indent int
}

func (o *indentedObject) begun() bool { return o.text != nil }

func (o *indentedObject) endsWith(text []byte, indent int) bool {
	return (indent <= o.indent && bytes.HasPrefix(text, []byte("}"))) || len(o.text) > MaxLineBytes
}

// cutShortBy reports whether a line starts the next record, though this one has not ended.
func (o *indentedObject) cutShortBy(text []byte, indent int) bool {
	return o.begun() && indent <= o.indent && bytes.HasPrefix(text, []byte("{"))
}

func (o *indentedObject) take() passage {
	taken := o.passage
	*o = indentedObject{}
	return taken
}

// yieldRecords returns false if yield has.
func (p passage) yieldRecords(yield func(*Record, error) bool) bool {
	if r, err := ParseRecord(p.text); err == nil {
		return yield(r, nil)
	}
	for _, value := range splitValues(p.text) {
		r, err := ParseRecord(value)
		if err != nil {
			r = nil
			err = &LineError{Line: p.line, Err: err}
		}
		if !yield(r, err) {
			return false
		}
	}
	return true
}

// splitValues returns the objects that a text has in a row or in an array. From where it is not one, the rest is the last.
func splitValues(text []byte) (values [][]byte) {
	for {
		text = bytes.TrimLeft(text, "\ufeff[], \t\r")
		if len(text) == 0 {
			return values
		}
		var value json.RawMessage
		if text[0] != '{' || json.NewDecoder(bytes.NewReader(text)).Decode(&value) != nil {
			return append(values, text)
		}
		values = append(values, value)
		text = text[len(value):]
	}
}
