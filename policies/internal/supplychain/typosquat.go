package supplychain

import (
	_ "embed"
	"slices"
	"strings"
	"time"

	"github.com/hbollon/go-edlib"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

//go:embed wellknown.txt
var wellKnown string

func typosquat(f *rule.Facts) rule.Outcome {
	const longestName = 214
	p := f.Package
	if p.Name == "" {
		return rule.Unobserved()
	}
	var known []string
	for line := range strings.Lines(wellKnown) {
		if names, ok := strings.CutPrefix(line, string(p.Ecosystem)+" "); ok {
			known = append(known, strings.Fields(names)...)
		}
	}
	name := strings.ToLower(p.Name[:min(len(p.Name), longestName)])
	if p.Ecosystem == "pypi" {
		name = strings.NewReplacer("_", "-", ".", "-").Replace(name)
	}
	scope, _ := splitScope(name)
	if slices.ContainsFunc(
		known,
		func(k string) bool { return k == name || scope != "" && strings.HasPrefix(k, scope+"/") },
	) {
		return rule.Found()
	}
	for _, k := range known {
		if !imitates(name, k, f.Thresholds.TyposquatDistance) {
			continue
		}
		var severity rule.Severity
		switch word := differentWord(name, k); {
		case word != "" && slices.Contains(strings.Fields(realWords), word):
			continue
		case word != "" && established(f):
			severity = rule.Low
		}
		return rule.Found(hit(severity, "The name is easily taken for that of the well-known "+k+".", "package", p.Name))
	}
	return rule.Found()
}

// realWords are products and ordinary words that lie an edit or two from a word
// of some well-known name. A package named for one is about something else.
const realWords = `nuxt nest text net node chromium chroma sigma magma firewall firebase family remove remix demote
	gitea gitee gitlab github gist grit time tide tile file files mime lime team fetch sketch patch batch match search
	sqlite mysql mssql postgis postgrest mongo mongoose render sender vendor blend code core cost cdk eks ecs iam
	runner reader router coder designer airflow timetable archive markdown labs`

// differentWord returns the one word of name that stands where known has
// another, or "" if they differ in any other way: in scope, in a generic part
// such as "mcp", by a look-alike letter or by an ending.
func differentWord(name, known string) (word string) {
	scope, bare := splitScope(name)
	knownScope, knownBare := splitScope(known)
	ours, theirs := strings.Split(bare, "-"), strings.Split(knownBare, "-")
	if scope != knownScope || len(ours) != len(theirs) {
		return ""
	}
	for i, a := range ours {
		switch b := theirs[i]; {
		case a == b:
		case word != "", b == "mcp", b == "server", skeleton(a) == skeleton(b), a+"s" == b, b+"s" == a:
			return ""
		default:
			word = a
		}
	}
	return word
}

// established reports whether a package has lasted, under a repository of its
// own name. Both can be arranged, so they lessen a finding and do not clear it.
func established(f *rule.Facts) bool {
	const longEnough = 180 * 24 * time.Hour
	p := f.Package
	_, bare := splitScope(strings.ToLower(p.Name))
	return !p.FirstPublishedAt.IsZero() && f.ObservedAt.Sub(p.FirstPublishedAt) >= longEnough &&
		strings.HasSuffix(strings.TrimSuffix(strings.ToLower(p.Repository), ".git"), "/"+bare)
}

func splitScope(name string) (scope, bare string) {
	if scope, bare, ok := strings.Cut(name, "/"); ok {
		return scope, bare
	}
	return "", name
}

// imitates reports whether name could be mistaken for a different, known one.
func imitates(name, known string, distance int) bool {
	scope, bare := splitScope(name)
	knownScope, knownBare := splitScope(known)
	switch {
	case knownScope != "" && scope == "":
		// "playwright-mcp" is a natural name; a scope's whole name run into another's is not.
		return len(knownBare) > len("mcp-server") && skeleton(name) == skeleton(known)
	case knownScope != "":
		padded := strings.Contains(skeleton(scope), skeleton(knownScope)) && len(knownScope) > 10 && bare == knownBare
		if padded {
			return true
		}
		return near(scope, knownScope, distance) && (bare == knownBare || near(bare, knownBare, distance))
	case scope != "":
		return false // a fork under its owner's scope says whose it is
	}
	return near(name, known, distance)
}

// near allows fewer edits the less of a name is distinctive: nearly every one
// has "mcp" and "server", and "gitlab" is no misspelling of "github".
func near(a, b string, distance int) bool {
	if skeleton(a) == skeleton(b) {
		return true
	}
	generic := strings.NewReplacer("mcp", "", "server", "", "-", "", "@", "")
	edits, distinctive := edlib.OSADamerauLevenshteinDistance(a, b), len(generic.Replace(b))
	extendsName := strings.Contains(a, generic.Replace(b)) && len(generic.Replace(a)) > distinctive
	if extendsName && edits == 1 && distinctive > 3 {
		return distance > 0 // the slip is in the generic part
	}
	return edits <= min(distance, distinctive/5)
}

// skeleton drops separators and merges the characters that pass for each other.
func skeleton(name string) string {
	return strings.NewReplacer(
		"-", "", "_", "", ".", "", "@", "", "/", "",
		"rn", "m", "vv", "w", "0", "o", "1", "l", "i", "l", "5", "s",
	).Replace(name)
}
