package recorder

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// anyValue fills an argument that has no type. It passes for a word, a number or an id.
const anyValue = "1"

// Guesser makes up the value of an argument from its name and what the server says of it. It may give "".
type Guesser func(name, said string) string

// readPrompt asks with the required arguments alone. If there are others, or the server
// refuses, it asks up to twice more, with values that fit what the server has said.
func (s *Session) readPrompt(ctx context.Context, q Question, t *Transcript) {
	const mostTries = 3
	arguments := map[string]string{}
	for _, argument := range q.arguments {
		if argument.Get("required").BoolOr(false) {
			arguments[argument.Get("name").Str()] = anyValue
		}
	}
	answered := false
	for range mostTries {
		body, outcome := s.content(ctx, "prompts/get", params{"name": encode(q.Name), "arguments": encode(arguments)})
		// Other arguments give other text, which is no sign that the prompt varies.
		t.add(observation.Reply{Kind: q.Kind, Name: q.Name, Outcome: outcome}, body, !answered)
		answered = answered || outcome == observation.OutcomeOK
		complete := outcome == observation.OutcomeOK && len(arguments) >= len(q.arguments)
		if complete || outcome == observation.OutcomeTimeout || t.Guess == nil || !s.CanRead() {
			return
		}
		better := guessArguments(q.arguments, body.Get("message").Str(), arguments, t.Guess)
		if maps.Equal(better, arguments) {
			return
		}
		arguments = better
	}
}

// guessArguments fills every argument, and keeps an earlier guess that the complaint does not improve on.
func guessArguments(
	declared []observation.Value,
	complaint string,
	earlier map[string]string,
	guess Guesser,
) map[string]string {
	const longestComplaint, mostArguments = 4096, 40
	// Validators give a list of issues in JSON, or a sentence for each.
	issues := issueBreak().Split(strings.ReplaceAll(complaint[:min(len(complaint), longestComplaint)], `\`, ""), -1)
	arguments := maps.Clone(earlier)
	for _, argument := range declared[:min(len(declared), mostArguments)] {
		name, issue := argument.Get("name").Str(), ""
		at := slices.IndexFunc(issues, func(issue string) bool { return len(declared) == 1 || strings.Contains(issue, name) })
		if at >= 0 {
			issue = issues[at]
		}
		if issue != "" || cmp.Or(arguments[name], anyValue) == anyValue {
			arguments[name] = cmp.Or(guess(name, issue+"\n"+argument.Get("description").Str()), arguments[name], anyValue)
		}
	}
	return arguments
}

var issueBreak = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\},|; `) })

var templateBlank = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{[^{}]+\}`) })

// fillTemplate makes a URI from a template of RFC 6570, leaving out any query and fragment.
func fillTemplate(template string) string {
	return templateBlank().ReplaceAllStringFunc(template, func(blank string) string {
		switch operator := blank[1:2]; operator {
		case "?", "&", ";", "#":
			return ""
		case "/", ".":
			return operator + anyValue
		}
		return anyValue
	})
}
