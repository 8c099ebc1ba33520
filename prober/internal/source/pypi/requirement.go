package pypi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	pep440 "github.com/aquasecurity/go-pep440-version"
)

// requirement is a line of PEP 508, such as `a[b]>=1; os_name == "nt"`.
type requirement struct {
	name   string
	extras []string
	// versions is a specifier, and address is set instead for what is not in an index.
	versions, address string
	marker            string
}

var requirementForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^\s*([\w.-]+)\s*(?:\[([^\]]*)\])?\s*(?:@\s*(\S+)\s*|([^;]*));?(.*)$`)
})

// parseRequirements leaves out the lines that name no project, which no installer takes either.
func parseRequirements(lines []string) (all []requirement) {
	for _, line := range lines {
		m := requirementForm().FindStringSubmatch(line)
		if m == nil || !validName(normalise(m[1])) {
			continue
		}
		r := requirement{
			name: normalise(m[1]), address: strings.TrimSuffix(m[3], ";"),
			versions: strings.Trim(m[4], "() \t"), marker: strings.TrimSpace(m[5]),
		}
		for _, extra := range strings.Fields(strings.ReplaceAll(m[2], ",", " ")) {
			r.extras = append(r.extras, normalise(extra))
		}
		all = append(all, r)
	}
	return all
}

// condition is what is left of a marker once the version of Python and the extra are
// known. Whatever it says of a system is taken to be true of some machine.
type condition string

const (
	always condition = ""
	never  condition = "never"
)

func holds(truth bool) condition {
	if truth {
		return always
	}
	return never
}

func (c condition) and(d condition) condition {
	switch {
	case c == never || d == always:
		return c
	case d == never || c == always:
		return d
	}
	return c + " and " + d
}

func (c condition) or(d condition) condition {
	switch {
	case c == always || d == never:
		return c
	case d == always || c == never:
		return d
	}
	return "(" + c + " or " + d + ")"
}

var markerToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"[^"]*"|'[^']*'|[<>=!~]+|not\s+in\b|[\w.]+|\S`)
})

// longestMarker bounds the depth of brackets too.
const longestMarker = 2000

// when returns the condition under which the requirement holds on Python 3.minor, for an
// extra or for "". A marker that cannot be read must hide nothing, so it always holds.
func (r requirement) when(minor int, extra string) condition {
	if r.marker == "" || len(r.marker) > longestMarker {
		return always
	}
	p := markerParser{tokens: markerToken().FindAllString(r.marker, -1), minor: minor, extra: extra}
	c := p.alternatives()
	if p.invalid || len(p.tokens) > 0 {
		return always
	}
	return c
}

type markerParser struct {
	tokens  []string
	minor   int
	extra   string
	invalid bool
}

func (p *markerParser) accept(token string) bool {
	if len(p.tokens) == 0 || p.tokens[0] != token {
		return false
	}
	p.tokens = p.tokens[1:]
	return true
}

func (p *markerParser) alternatives() condition {
	c := p.conjunction()
	for p.accept("or") {
		c = c.or(p.conjunction())
	}
	return c
}

func (p *markerParser) conjunction() condition {
	c := p.term()
	for p.accept("and") {
		c = c.and(p.term())
	}
	return c
}

func (p *markerParser) term() condition {
	if p.accept("(") {
		c := p.alternatives()
		closed := p.accept(")")
		p.invalid = p.invalid || !closed
		return c
	}
	if len(p.tokens) < 3 {
		p.invalid = true
		return always
	}
	left, operator, right := p.tokens[0], p.tokens[1], p.tokens[2]
	p.tokens = p.tokens[3:]
	return p.compare(left, operator, right)
}

func (p *markerParser) compare(left, operator, right string) condition {
	undecided := condition(left + " " + operator + " " + right)
	variable, value := left, strings.Trim(right, `"'`)
	if strings.ContainsAny(left, `"'`) {
		variable, value = right, strings.Trim(left, `"'`)
		operator = strings.NewReplacer("<", ">", ">", "<").Replace(operator)
	}
	var versions []string
	switch variable {
	case "extra":
		if operator != "==" && operator != "!=" {
			return always
		}
		return holds((normalise(value) == p.extra) == (operator == "=="))
	case "python_version":
		versions = []string{fmt.Sprint("3.", p.minor)}
	case "python_full_version":
		versions = []string{fmt.Sprintf("3.%d.0", p.minor), fmt.Sprintf("3.%d.99", p.minor)}
		if strings.HasPrefix(value, fmt.Sprintf("3.%d.", p.minor)) {
			versions = append(versions, strings.TrimSuffix(value, ".*"))
		}
	}
	wanted, err := pep440.NewSpecifiers(operator + value)
	if err != nil || versions == nil {
		return undecided
	}
	var truths []bool
	for _, version := range versions {
		v, err := pep440.Parse(version)
		truths = append(truths, err == nil && wanted.Check(v))
	}
	if slices.Contains(truths, !truths[0]) {
		return undecided
	}
	return holds(truths[0])
}

// specifiers remembers what it has parsed and answered, since both are slow.
type specifiers map[string]*specifier

type specifier struct {
	allowed pep440.Specifiers
	// answers are by the spelling of a version.
	answers map[string]bool
}

// admit reports whether a version is among those wanted. What cannot be read admits any.
func (s specifiers) admit(wanted string, v pep440.Version) bool {
	parsed, known := s[wanted]
	if !known {
		if allowed, err := pep440.NewSpecifiers(wanted); err == nil && wanted != "" {
			parsed = &specifier{allowed: allowed, answers: map[string]bool{}}
		}
		s[wanted] = parsed
	}
	if parsed == nil {
		return true
	}
	admitted, known := parsed.answers[v.Original()]
	if !known {
		admitted = parsed.allowed.Check(v)
		parsed.answers[v.Original()] = admitted
	}
	return admitted
}
