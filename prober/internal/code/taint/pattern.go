package taint

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// dangers holds the characters that let text break out at each kind of sink.
var dangers = [...]struct {
	sink       sinks
	characters string
}{{toCommand, ";|&$`"}, {toEval, "(`"}, {toSQL, `'"`}, {toPath, "/"}}

// endangered returns the sinks at which any of the characters is dangerous.
func endangered(characters string) (at sinks) {
	for _, d := range dangers {
		if strings.ContainsAny(characters, d.characters) {
			at |= d.sink
		}
	}
	if strings.Contains(characters, "..") {
		at |= toPath
	}
	return at
}

// pattern is what a regular expression is good for. A nil one could not be read.
type pattern struct {
	starts, ends bool
	// allows is what holds of text that it matches whole, and denies of text in
	// which it finds nothing.
	allows, denies vet
	// quote is the quotation mark that it finds, if that is all that it finds.
	quote string
}

// flagged returns a pattern's source under its flags. With m, the anchors hold for any one line.
func flagged(source, flags string) string {
	if strings.Contains(flags, "m") && strings.ContainsAny(source, "^$") {
		return "(?m)" + source
	}
	return source
}

// patternIn returns the pattern that a call is given first, under the flags that it is given after.
func (p *program) patternIn(s site) *pattern {
	if !s.arg(0).constant() {
		return s.arg(0).pattern
	}
	flags := ""
	if s.callee.name == "RegExp" {
		flags = s.arg(1).text
	}
	for _, given := range []*value{s.arg(1), s.arg(2), s.keywords.field("flags")} {
		if isMultilineFlag(given) {
			flags = "m"
		}
	}
	return p.compile(flagged(s.arg(0).text, flags))
}

func isMultilineFlag(v *value) bool { return v.name == "re.M" || v.name == "re.MULTILINE" }

func (p *program) literally(text string) *pattern { return p.compile(regexp.QuoteMeta(text)) }

func (p *program) compile(source string) *pattern {
	compiled, seen := p.patterns[source]
	if !seen && len(source) < longestText {
		p.stepsLeft -= 1000
		compiled = readPattern(strings.ReplaceAll(source, `\Z`, `\z`))
		p.patterns[source] = compiled
	}
	return compiled
}

func readPattern(source string) *pattern {
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil
	}
	re, err := regexp.Compile(source)
	if err != nil {
		return nil
	}
	p := &pattern{starts: anchored(tree, true), ends: anchored(tree, false)}
	finds := func(text string) bool { return re.MatchString("a"+text+"a") && !re.MatchString("aa") }
	for _, d := range dangers {
		admitted, found := 0, 0
		for _, c := range d.characters {
			if admits(tree, c) && (d.sink != toPath || admits(tree, '.')) {
				admitted++
			}
			if finds(string(c)) {
				found++
			}
		}
		p.allows = p.allows.and(share(d.sink, len(d.characters)-admitted, len(d.characters)))
		p.denies = p.denies.and(share(d.sink, found, len(d.characters)))
	}
	// A line break starts another command too, unless it falls within quotes.
	if admits(tree, '\n') && p.allows.safe&toCommand != 0 {
		p.allows.safe &^= toCommand
		p.allows.checked |= toCommand
	}
	if finds("../") {
		p.denies.checked |= toPath
	}
	if slices.Contains([]string{`'`, `"`, "`"}, source) {
		p.quote = source
	}
	return p
}

// share is what is gained by keeping out some of a sink's dangerous characters.
func share(sink sinks, kept, of int) vet {
	switch kept {
	case 0:
		return vet{}
	case of:
		return vet{safe: sink}
	}
	return vet{checked: sink}
}

func anchored(re *syntax.Regexp, atStart bool) bool {
	switch {
	case re.Op == syntax.OpAlternate:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !anchored(sub, atStart) })
	case (re.Op == syntax.OpConcat || re.Op == syntax.OpCapture) && atStart:
		return anchored(re.Sub[0], true)
	case re.Op == syntax.OpConcat || re.Op == syntax.OpCapture:
		return anchored(re.Sub[len(re.Sub)-1], false)
	}
	if atStart {
		return re.Op == syntax.OpBeginText
	}
	return re.Op == syntax.OpEndText
}

func admits(re *syntax.Regexp, c rune) bool {
	switch re.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return true
	case syntax.OpLiteral:
		return slices.Contains(re.Rune, c)
	case syntax.OpCharClass:
		for span := range slices.Chunk(re.Rune, 2) {
			if span[0] <= c && c <= span[1] {
				return true
			}
		}
	default:
	}
	return slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return admits(sub, c) })
}

// whole is what holds of text that the pattern matches by the given method.
func (p *pattern) whole(method string) vet {
	switch {
	case p == nil:
		return vet{checked: toAny}
	case method == "fullmatch", p.ends && (p.starts || method == "match"):
		return p.allows
	}
	return vet{}
}

func (p *pattern) test(subject *value, method string) *value {
	absent := vet{checked: toAny}
	if p != nil {
		absent = p.denies
	}
	return &value{yes: subject.vetting(p.whole(method)), no: subject.vetting(absent)}
}

func (p *pattern) replace(subject, with *value, everywhere bool) *value {
	if p == nil {
		return subject.vetted(vet{checked: toAny})
	}
	gained := p.denies
	switch {
	case !everywhere:
		gained = vet{checked: gained.safe | gained.checked}
	case p.quote != "" && with.text == p.quote+p.quote:
		gained.safe |= toSQL
	case p.quote == "'" && (with.text == `'\''` || with.text == `'"'"'`):
		gained.safe |= toCommand
	case !with.constant() || strings.ContainsAny(with.text, `\$`): // escaped, which is easy to get wrong
		gained = vet{checked: gained.safe | gained.checked}
	}
	return subject.vetted(gained)
}
