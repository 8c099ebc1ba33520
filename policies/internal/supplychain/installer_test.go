package supplychain

import (
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/ruletest"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func examined(p pkg) *observation.Observation {
	p.Name, p.Tree = "app", []observation.Pin{{Name: "app", Own: true}}
	o := published(p)
	o.Examination = observation.CurrentExamination
	return o
}

// addInstallerCases adds the cases of [installerRules].
func addInstallerCases(add func(id, name string, o *observation.Observation, want rule.Severity)) {
	mismatch := func(name, owner string, field observation.ManifestField, registry, tarball string, want rule.Severity) {
		m := observation.Mismatch{Package: owner, Field: field, Key: "key", Registry: registry, Tarball: tarball}
		add("manifest-mismatch", name, examined(pkg{Mismatches: []observation.Mismatch{m}}), want)
	}
	mismatch("a script", "lib", observation.FieldScripts, "node x", "", rule.High)
	mismatch("a dependency", "lib", observation.FieldDependencies, "1", "", rule.High)
	mismatch("an alias", "lib", observation.FieldDependencies, "npm:other@1", "1", rule.High)
	mismatch("a range", "lib", observation.FieldDependencies, "^1.2.0", "workspace:*", rule.Low)
	mismatch("its own command", "app", observation.FieldBin, "b.js", "a.js", rule.High)
	mismatch("a dependency's command", "lib", observation.FieldBin, "b.js", "a.js", rule.Medium)
	add("manifest-mismatch", "alike", examined(pkg{}), ruletest.Clear)
	add("manifest-mismatch", "older evidence", published(pkg{}), ruletest.NotApplicable)

	type other = observation.Other
	const platform, wheel = observation.OtherPlatform, observation.OtherWheel
	for name, c := range map[string]struct {
		other
		want rule.Severity
	}{
		"read":                {other{Kind: platform}, ruletest.Clear},
		"a script":            {other{Kind: platform, InstallScript: true}, rule.Info},
		"a large program":     {other{Kind: platform, Unread: observation.UnreadLarge}, ruletest.Clear},
		"a large script":      {other{Kind: platform, Unread: observation.UnreadLarge, InstallScript: true}, rule.Medium},
		"a large pure wheel":  {other{Kind: wheel, Unread: observation.UnreadLarge, File: "a-1-py39-none-any.whl"}, rule.Medium},
		"not in the registry": {other{Kind: platform, Unread: observation.UnreadMissing}, ruletest.Clear},
		"from git":            {other{Kind: platform, Unread: observation.UnreadForeign}, rule.Medium},
		"malformed":           {other{Kind: wheel, Unread: observation.UnreadMalformed}, rule.Medium},
		"a hook in one wheel": {other{Kind: wheel, InstallScript: true}, rule.Medium},
	} {
		add("not-run", name, examined(pkg{Others: []other{c.other}}), c.want)
	}
	add("not-run", "older evidence", published(pkg{}), ruletest.NotApplicable)

	for kind, want := range map[observation.OtherKind]rule.Severity{
		observation.OtherInside: rule.Medium, observation.OtherInstaller: rule.Low,
	} {
		o := advised(observation.Advisory{Package: "tar", Severity: "high"})
		o.Package.Others = []other{{Kind: kind, Ecosystem: observation.NPM, Name: "tar"}}
		add("advisory", string(kind), o, want)
	}
	for installed, want := range map[string]rule.Severity{"tar": rule.Low, "another": rule.Medium} {
		o := advised(observation.Advisory{Package: "tar", Version: "1", Severity: "high"})
		o.Package.Others = []other{{Kind: platform, Ecosystem: observation.NPM, Name: "tar", Version: "1"}}
		o.Package.Dependencies = []observation.Dependency{{Name: installed, Version: "2"}}
		add("advisory", "for another platform, beside "+installed, o, want)
	}
}
