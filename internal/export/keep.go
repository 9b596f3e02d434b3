package export

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// KeptPath names fields that redaction leaves as they are.
type KeptPath struct {
	steps []string
	// whole keeps an object or an array at the path too, with all that is in it.
	whole bool
}

type keptPaths []KeptPath

var alwaysKept = func() (paths keptPaths) {
	for _, path := range []string{
		"id", "type", "createdAt", "timestamp", "testMode", "data.envelope.id", "data.envelope.status", "data.envelope.seal",
		"data.envelope.recipients.#.id", "data.envelope.recipients.#.role", "data.envelope.recipients.#.status",
	} {
		paths = append(paths, KeptPath{steps: strings.Split(path, ".")})
	}
	return paths
}()

const stepPattern = `(?:\*|(?:[^.\\*?|()\[\]]|\\.)+)`

var (
	keptStep  = regexp.MustCompile(stepPattern)
	keptPath  = regexp.MustCompile(`^` + stepPattern + `(?:\.` + stepPattern + `)*$`)
	backslash = regexp.MustCompile(`\\(.)`)
)

// ParseKept reads paths of names and indexes between dots. "#" is every item of an
// array, "*" is every field of an object, and a backslash escapes punctuation.
func ParseKept(texts []string) (paths []KeptPath, err error) {
	for _, text := range texts {
		path := strings.TrimLeft(human.Pasted(text), "$.")
		if !keptPath.MatchString(path) {
			return nil, fmt.Errorf("%q is not a path to keep; write one such as data.envelope.metadata or data.envelope.recipients.#.name", text)
		}
		steps := keptStep.FindAllString(path, -1)
		for i, step := range steps {
			if step != `\*` { // which must not become the wildcard
				steps[i] = backslash.ReplaceAllString(step, "$1")
			}
		}
		paths = append(paths, KeptPath{steps: steps, whole: true})
	}
	return paths, nil
}

func (k keptPaths) endHere() bool {
	return slices.ContainsFunc(k, func(path KeptPath) bool { return len(path.steps) == 0 })
}

func (k keptPaths) ofField(name string) keptPaths {
	return k.below(func(step string) bool { return step == "*" || (step == name && step != "#") })
}

func (k keptPaths) ofItem(index int) keptPaths {
	return k.below(func(step string) bool { return step == "#" || step == "*" || step == strconv.Itoa(index) })
}

// below returns what is left of the paths whose next step leads on.
func (k keptPaths) below(leadsOn func(step string) bool) (rest keptPaths) {
	for _, path := range k {
		switch {
		case len(path.steps) == 0 && path.whole:
			return keptPaths{path}
		case len(path.steps) > 0 && leadsOn(path.steps[0]):
			rest = append(rest, KeptPath{steps: path.steps[1:], whole: path.whole})
		}
	}
	return rest
}
