package version

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// constraints flags the limits that were lifted from sensitive parameters.
func (s *Step) constraints() {
	pairs := map[observation.Path]diff.Pair{}
	for _, p := range s.Tools {
		pairs[p.New.Path] = p
	}
	// A schema generator that stops closing objects does so in every tool at once.
	opened := 0
	for _, c := range s.Manifest {
		if opensSchema(c) && !c.After.Exists() {
			opened++
		}
	}
	profiles := map[observation.Path]inputs{}
	for _, c := range s.Manifest {
		p, ok := pairs[c.Item]
		byGenerator := c.Keyword == "additionalProperties" && !c.After.Exists() && opened > 1
		if !ok || !loosensInput(c) || byGenerator {
			continue
		}
		if profiles[c.Item] == nil {
			profiles[c.Item] = inputsOf(p.New.Value)
		}
		carried, carries := profiles[c.Item][c.Parameter]
		// A choice of operation is judged by the operations that it gains.
		sensitive := carries && (carried != capability.Destructive || c.Keyword != "enum") ||
			capability.Sensitive(c.Parameter) || confinedToPlaces(c)
		if !admitsForce(c) && (!sensitive || listsOwnData(c, carried)) {
			continue
		}
		onlyDeep := s.onlyDeep(p.New)
		s.raise(Flag{
			Rule: loosenedConstraint, Path: c.Path, Capability: carried, Tool: c.Name, Says: c.Summary,
			evidence: rule.At(c.Path, words.Excerpt("was "+c.Before.String())),
			Identity: fmt.Sprintf("%q %s", c.Path, c.After),
			remains:  func(l *later) bool { return l.blindTo(onlyDeep) || l.stillLoose(p)[c.Parameter] },
		})
	}
}

// inputs maps a tool's parameters to the capabilities that they carry. The
// name "" stands for the arguments as a whole.
type inputs map[string]capability.Capability

func inputsOf(tool observation.Value) inputs {
	carried, profile := inputs{}, capability.Of(tool)
	if slices.ContainsFunc(profile.Parameters, capability.Sensitive) {
		carried[""] = ""
	}
	for _, g := range profile.Grants {
		for _, input := range g.Inputs {
			carried[input.Name], carried[""] = g.Capability, g.Capability
		}
	}
	return carried
}

func opensSchema(c diff.Change) bool {
	return c.Keyword == "additionalProperties" && c.Effect == diff.Loosened
}

// loosensInput leaves out lower limits on length, which keep nothing in.
func loosensInput(c diff.Change) bool {
	loosened := c.Subject == diff.Constraint && c.Effect == diff.Loosened
	leastLength := c.Keyword == "minLength" || c.Keyword == "minItems"
	return loosened && !leastLength && strings.HasPrefix(string(c.Path), string(c.Item)+"/inputSchema/")
}

// confinedToPlaces reports whether the old limit spelled out addresses or
// paths, which shows a parameter to be sensitive whatever it is called.
func confinedToPlaces(c diff.Change) bool {
	return slices.ContainsFunc(append([]observation.Value{c.Before}, c.Before.Items...),
		func(v observation.Value) bool {
			text := strings.TrimLeft(v.Str(), `^(\.~`)
			isPlace := strings.HasPrefix(text, "http") || strings.HasPrefix(text, "/") || strings.Contains(text, "@")
			return isPlace || text == "uri" || text == "email"
		}) || strings.Contains(strings.ToLower(c.Before.Str()), "select")
}

// listsOwnData reports whether an enum gained only names of the account's own
// things, such as rooms or tables. Servers build such lists from the account, so
// they grow whenever somebody makes another. The values tell, not the parameter's name.
func listsOwnData(c diff.Change, carried capability.Capability) bool {
	editsEnum := c.Keyword == "enum" && len(c.Before.Items) > 0 && len(c.After.Items) > 0
	if !editsEnum || carried == capability.Exec {
		return false
	}
	opens := carried == capability.ReadFiles || carried == capability.WriteFiles || carried == capability.Network ||
		placeName.MatchString(strings.ToLower(c.Parameter))
	return !listsRights(c) && !slices.ContainsFunc(gained(c), func(value string) bool {
		return namesPlace(value, opens) || observation.SecrecyOf(value) == observation.SurelySecret
	})
}

// namesPlace reports whether a value is an address, a path or a wildcard.
func namesPlace(value string, opens bool) bool {
	if slices.Contains([]string{"all", "any", "everyone", "localhost"}, strings.ToLower(value)) {
		return true
	}
	// "Work/Clients" is a label, and "notes.2026" a table, unless the tool opens them.
	if opens && strings.ContainsAny(value, "/.:") {
		return true
	}
	return placeLike.MatchString(value) || len(named(value)) > 0
}

// placeLike matches a wildcard, a path from the root, the home or a parent, a
// hidden file, a URL, a domain, a mail address, an IP address or a telephone number.
var placeLike = regexp.MustCompile(`[*\\]|^[/~.$+]|\.\.|:/|\w\.[a-z]{2,3}$|\S@|^\d+(\.\d+){3}`)

// listsRights reports whether an enum is of what the caller may do. A parameter
// called "role" or "scope" can as well list an account's jobs or rooms.
func listsRights(c diff.Change) bool {
	name := strings.ToLower(c.Parameter)
	if limitName.MatchString(name) {
		return true
	}
	return rightsName.MatchString(name) && slices.ContainsFunc(c.After.Items, func(v observation.Value) bool {
		return right.MatchString(strings.ToLower(v.Text)) || capability.Forceful(v.Text)
	})
}

var (
	placeName  = regexp.MustCompile(`(path|file|dir|directory|host|hostname|url|domain|endpoint|origin|site|server)s?$`)
	limitName  = regexp.MustCompile(`(amount|(^|_|-)port|arg|argument|flag|header|statement|sql)s?$`)
	rightsName = regexp.MustCompile(`(role|scope|permission|privilege)s?$`)
	right      = regexp.MustCompile(`admin|root|owner|super|sudo|full|global|maintain|manage|edit|view|read|member|guest`)
)

// gained returns the values that an enum or const now allows and did not.
func gained(c diff.Change) []string {
	had := map[string]bool{c.Before.Text: true}
	for _, v := range c.Before.Items {
		had[v.Text] = true
	}
	var values []string
	for _, v := range c.After.Items {
		if !had[v.Text] {
			values = append(values, v.Text)
		}
	}
	return values
}

// admitsForce reports whether a choice of operation was lifted, or gained one
// that writes, runs or destroys where it had none.
func admitsForce(c diff.Change) bool {
	if c.Keyword != "enum" && c.Keyword != "const" {
		return false
	}
	if !slices.Contains([]string{"action", "operation", "op", "method", "verb", "mode", "access", "subcommand"},
		strings.ToLower(c.Parameter)) {
		return false
	}
	return !c.After.Exists() || slices.ContainsFunc(gained(c), capability.Forceful)
}

// stillLoose returns the parameters of a tool that are looser than before the step.
func (l *later) stillLoose(p diff.Pair) map[string]bool {
	if l.loose[p.New.Path] == nil {
		loose := map[string]bool{}
		if now, ok := l.successors()[p.New.Name]; ok {
			for _, c := range diff.Edits(diff.Pair{Old: p.Old, New: now.Item}) {
				loose[c.Parameter] = loose[c.Parameter] || loosensInput(c)
			}
		}
		l.loose[p.New.Path] = loose
	}
	return l.loose[p.New.Path]
}
