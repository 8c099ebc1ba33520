package prober

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
)

// requirementForm is a project's name, then any extras, then any versions.
var requirementForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)(?:\[([\w.,-]*)\])?((?:[<>=!~]=*[\w.*!]+,?)*)$`)
})

func pythonName(name string) string {
	separator := func(r rune) bool { return strings.ContainsRune("-_.", r) }
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), separator), "-")
}

// extrasIn returns a list of extras in one spelling.
func extrasIn(list string) string {
	var extras []string
	for extra := range strings.SplitSeq(list, ",") {
		extra = pythonName(extra)
		if extra != "" {
			extras = append(extras, extra)
		}
	}
	slices.Sort(extras)
	return strings.Join(slices.Compact(extras), ",")
}

func bracketed(extras string) string {
	if extras == "" {
		return ""
	}
	return "[" + extras + "]"
}

// parsePyPI reads NAME[EXTRAS]+REQUIREMENT...@VERSION, or NAME[EXTRAS]==VERSION.
func parsePyPI(s string) (Target, error) {
	first, with, _ := strings.Cut(s, "+")
	name, version := splitVersion(KindPyPI, s)
	if strings.ContainsAny(first, "@=") || with == "" {
		with = "" // any plus sign is the version's own
	} else {
		name, version = first, ""
		if at := strings.LastIndex(with, "@"); at >= 0 {
			with, version = with[:at], with[at+1:]
		}
	}
	if version == "" && (strings.HasSuffix(s, "@") || strings.HasSuffix(s, "==")) {
		return Target{}, fmt.Errorf("target %q ends where its version should be", mask.Text("pypi:"+s))
	}
	var extras string
	if m := requirementForm().FindStringSubmatch(strings.ReplaceAll(name, ", ", ",")); m != nil && m[3] == "" {
		name, extras = m[1], extrasIn(m[2])
	}
	t, err := newPackageTarget(KindPyPI, name, version)
	t.extras = extras
	if err != nil || with == "" {
		return t, err
	}
	return t.With(strings.Split(with, "+")...)
}

// With returns a Python package together with others that are installed beside
// it, as by uvx's --with. Each is a name, with any extras and versions. Since
// their code runs too, the result is another server: pypi:NAME+OTHER.
func (t Target) With(requirements ...string) (Target, error) {
	if t.kind != KindPyPI && len(requirements) > 0 {
		return t, errors.New("only a pypi: target can have other packages installed beside it")
	}
	all := strings.Fields(t.with)
	for _, text := range requirements {
		m := requirementForm().FindStringSubmatch(strings.Join(strings.Fields(text), ""))
		if m == nil || len(text) > 255 {
			return t, fmt.Errorf("%.100q is not a Python package's name with optional extras and versions", mask.Text(text))
		}
		all = append(all, pythonName(m[1])+bracketed(extrasIn(m[2]))+m[3])
	}
	slices.Sort(all)
	t.with = strings.Join(slices.Compact(all), " ")
	return t, nil
}

func (t Target) extraNames() []string { return strings.Fields(strings.ReplaceAll(t.extras, ",", " ")) }

// companions returns what the packages beside a target add to its server's id.
func (t Target) companions() string {
	var names []string
	for requirement := range strings.FieldsSeq(t.with) {
		names = append(names, "+"+requirementForm().FindStringSubmatch(requirement)[1])
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), "")
}
