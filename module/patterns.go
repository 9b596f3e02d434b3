package module

import (
	"regexp/syntax"
	"strings"
)

// maxPatterns bounds how many ways a regular expression is spelled out.
const maxPatterns = 16

// patternsOf returns path patterns for what a regular expression matches: ^/api/[^/]+/hook$ is /api/*/hook.
func patternsOf(expression string) (patterns []string) {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return []string{"/*"}
	}
	for _, spelled := range spell(parsed) {
		pattern, exact := strings.CutSuffix(spelled, "$")
		if !strings.HasPrefix(pattern, "/") {
			pattern = "/*" + strings.TrimLeft(pattern, "*")
		}
		if !exact {
			pattern = strings.TrimRight(pattern, "*") + "*"
		}
		patterns = append(patterns, pattern)
	}
	return patterns
}

// spell writes out each choice, with "*" for what is not literal and "$" for the end.
func spell(re *syntax.Regexp) (choices []string) {
	switch re.Op {
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase != 0 {
			return []string{strings.ToLower(string(re.Rune))}
		}
		return []string{string(re.Rune)}
	case syntax.OpBeginText, syntax.OpEmptyMatch:
		return []string{""}
	case syntax.OpEndText:
		return []string{"$"}
	case syntax.OpQuest:
		return append([]string{""}, spell(re.Sub[0])...)
	case syntax.OpAlternate, syntax.OpCapture:
		for _, sub := range re.Sub {
			choices = append(choices, spell(sub)...)
		}
		return choices
	case syntax.OpConcat:
		choices = []string{""}
		for _, sub := range re.Sub {
			choices = joinEach(choices, spell(sub))
		}
		return choices
	default:
		return []string{"*"}
	}
}

func joinEach(starts, ends []string) (joined []string) {
	for _, start := range starts {
		for _, end := range ends {
			joined = append(joined, start+end)
		}
	}
	return joined[:min(len(joined), maxPatterns)]
}
