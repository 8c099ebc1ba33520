package supplychain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// installerRules are about what an installer would run that the package's own files do not show.
func installerRules() []rule.Rule {
	return []rule.Rule{
		{
			ID:       "supply.manifest-mismatch",
			Severity: rule.High,
			Needs:    "the npm registry's copy of each package.json",
			Run:      onPackage(manifestMismatches),
			Range: []rule.Grading{
				{Severity: rule.Low, When: "a dependency has another range of versions"},
				{Severity: rule.Medium, When: "a dependency's command differs"},
				{
					Severity: rule.High,
					When:     "an install script, a dependency or the package's own command is in the registry's copy alone",
				},
			},
			Rationale: "npm obeys the registry's copy of package.json, while people and scanners read the one in the " +
				"tarball. What is only in the first runs without having been seen.",
			Remedy: "Read what the registry's copy adds. If the package is yours, publish it with `npm publish` from " +
				"a package.json that no script changes meanwhile.",
		},
		{
			ID:       "supply.not-run",
			Severity: rule.Medium,
			Needs:    "the packages and wheels for other platforms",
			Run:      onPackage(notRun),
			Range: []rule.Grading{
				{Severity: rule.Info, When: "a package for other platforms has an install script, which was read"},
				{
					Severity: rule.Medium,
					When: "another wheel adds code that runs whenever Python starts, or something that other " +
						"machines install cannot be read",
				},
			},
			Rationale: "A probe runs on Linux, and staff mostly do not. Code that only their machines install is " +
				"where a release can hide from it.",
			Remedy: "Read that code yourself. If the package is yours, publish every dependency in the registry, " +
				"and give all wheels the same start-up code.",
		},
	}
}

func manifestMismatches(f *rule.Facts) rule.Outcome {
	p := f.Package
	switch {
	// Evidence from before the copies were compared keeps its coverage.
	case p.Ecosystem != observation.NPM, f.Examination == 0, p.Local && len(p.Tree) < 2:
		return rule.Inapplicable()
	case !p.Unpacked:
		return rule.Unobserved()
	}
	var hits []rule.Hit
	for _, m := range p.Mismatches {
		severity, what := rule.High, "the install script"
		switch m.Field {
		case observation.FieldDependencies:
			what = "the dependency"
			if m.Tarball != "" && isRange(m.Registry) {
				severity = rule.Low
			}
		case observation.FieldBin:
			what = "the command"
			if m.Package != p.Name {
				severity = rule.Medium
			}
		case observation.FieldScripts:
		}
		message := fmt.Sprintf("The registry gives %s %s %s %s, which its tarball lacks.", m.Package, m.Version, what, m.Key)
		if m.Tarball != "" {
			message = fmt.Sprintf("The registry and the tarball of %s %s differ on %s %s.", m.Package, m.Version, what, m.Key)
		}
		h := hit(severity, message, m.Package+"@"+m.Version, fmt.Sprintf("%s.%s: %s", m.Field, m.Key, m.Registry))
		if m.Tarball != "" {
			excerpt, _ := rule.Excerpt(m.Tarball, "")
			h.Evidence = append(h.Evidence, rule.Evidence{Location: "tarball", Excerpt: excerpt})
		}
		hits = append(hits, h)
	}
	return rule.Found(rule.Gravest(hits)...)
}

// isRange holds for what names releases of the dependency itself, and no alias, repository or address.
func isRange(spec string) bool { return !strings.ContainsAny(spec, ":/") }

func notRun(f *rule.Facts) rule.Outcome {
	p := f.Package
	if len(p.Tree) == 0 {
		return rule.Inapplicable() // no installer chose anything, or the evidence is from before that was recorded
	}
	var hits []rule.Hit
	var scripted []string
	for _, o := range p.Others {
		release := strings.TrimSuffix(o.Name+"@"+o.Version, "@")
		add := func(format string) {
			hits = append(hits, hit("", fmt.Sprintf(format, release), release, cmp.Or(o.File, o.Name)))
		}
		switch {
		case !o.NotRun(), o.Unread == observation.UnreadMissing, o.Unread == observation.UnreadMany:
		case o.Unread == observation.UnreadForeign:
			add("Other machines install %s from outside the registry, where it could not be read.")
		case o.Unread == observation.UnreadMalformed:
			add("Other machines install a file of %s that could not be unpacked safely.")
		// Only a native program has a reason to be that large.
		case o.Unread == observation.UnreadLarge && (o.InstallScript || strings.HasSuffix(o.File, "-any.whl")):
			add("Other machines run code of %s that is too large to be read.")
		case o.InstallScript && o.Kind == observation.OtherWheel:
			add("Another wheel of %s adds code that runs whenever Python starts.")
		case o.InstallScript:
			scripted = append(scripted, o.Name)
		}
	}
	if len(scripted) > 0 {
		hits = append(hits, hit(rule.Info, "Packages for other platforms have install scripts, which were read and not run.",
			"dependencies", strings.Join(slices.Compact(scripted), ", ")))
	}
	return rule.Found(rule.Gravest(hits)...)
}

// isAside holds for a release whose flaws the publisher can do nothing about: an image's
// own npm or pip, and what other machines get in place of a release that is installed here.
func isAside(p *observation.Package, release observation.Component) (aside bool) {
	replaces := false
	for _, d := range p.Dependencies {
		if d.Name == release.Name && d.Version == release.Version {
			return false
		}
		replaces = replaces || d.Name == release.Name
	}
	for _, o := range p.Others {
		if o.Ecosystem == release.Ecosystem && o.Name == release.Name && o.Version == release.Version {
			if o.Kind == observation.OtherInside {
				return false
			}
			aside = aside || o.Kind == observation.OtherInstaller || replaces
		}
	}
	return aside
}
