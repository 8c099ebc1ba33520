// Package supplychain judges where a server comes from: who publishes it, under
// what name, and what is known against it.
package supplychain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Malware is the id of the rule for what an advisory database calls malware.
const Malware = "supply.malware"

// Rules returns the rules of the supply-chain check.
func Rules() []rule.Rule {
	rules := []rule.Rule{
		{
			ID: Malware, Severity: rule.Critical, Needs: "an advisory database", Run: onPackage(malware),
			Rationale: "The package, or something that it installs, has been reported as malicious.",
			Remedy:    "Do not install it. Where it has run, change every credential within its reach.",
		},
		{
			ID:       "supply.advisory",
			Severity: rule.Medium,
			Needs:    "an advisory database",
			Run:      onPackage(advisories),
			Range: []rule.Grading{
				{
					Severity: rule.Low,
					When: "the advisory is rated below high or not at all, or is about an image's own npm or pip, " +
						"or about a release that only another Python would take in place of the installed one",
				},
				{Severity: rule.Medium, When: "it is rated high or critical"},
			},
			Rationale: "A published flaw affects a version in the installed tree. The server may or may not reach the flawed code.",
			Remedy:    "Move to a release with the fix, or waive the finding once the advisory is shown not to apply.",
		},
		{
			ID:       "supply.typosquat",
			Severity: rule.Medium,
			Needs:    "the package's name",
			Run:      onPackage(typosquat),
			Range: []rule.Grading{
				{Severity: rule.Low, When: "the name differs by a word, and the package is established"},
				{Severity: rule.Medium, When: "any other name is that close"},
			},
			Rationale: "A name that is nearly that of a well-known server collects the installs of people who mistype or misremember.",
			Remedy:    "Check the name against the publisher's own documentation.",
		},
		{
			ID: "supply.namespace", Severity: rule.Medium, Needs: "an MCP registry entry", Run: namespace,
			Range: []rule.Grading{
				{Severity: rule.Low, When: "the package names no registry entry"},
				{Severity: rule.Medium, When: "it claims another entry"},
			},
			Rationale: "A registry vouches for a namespace, and a package proves that it belongs there by naming the entry.",
			Remedy:    "Put the registry name in the package's metadata (mcpName, for npm), and publish the entry.",
		},
		{
			ID: "supply.repository", Severity: rule.Low, Needs: "package metadata or a registry entry", Run: repository,
			Rationale: "With no link to its source, a server cannot be reviewed or its faults reported.",
			Remedy:    "Link the source repository in the metadata.",
		},
		{
			ID:        "supply.single-maintainer",
			Severity:  rule.Low,
			Needs:     "the registry's list of maintainers",
			Run:       onPublished(maintainers),
			Rationale: "One account is all that needs to be stolen or abandoned.",
			Remedy:    "Add a maintainer, or publish from CI as a trusted publisher.",
		},
		{
			ID:        "supply.young-package",
			Severity:  rule.Low,
			Needs:     "the date of the first release",
			Run:       onPublished(young),
			Rationale: "Most malicious packages are found and removed within weeks. Registries do not give an account's age, so the package's stands in.",
			Remedy:    "Read the source, or wait.",
		},
		{
			ID: "supply.install-script", Severity: rule.Low, Needs: "the package's files", Run: onPackage(installScripts),
			Range: []rule.Grading{
				{Severity: rule.Info, When: "only dependencies have scripts"},
				{Severity: rule.Low, When: "the package has one"},
			},
			Rationale: "An install script runs with the user's rights before anyone has started the server.",
			Remedy:    "Ship built files, or install with scripts turned off.",
		},
		{
			ID:       "supply.undeclared-tool",
			Severity: rule.Medium,
			Needs:    "a bundle's manifest and its tool list",
			Run:      declaredTools,
			Range: []rule.Grading{
				{Severity: rule.Info, When: "a declared tool is not offered"},
				{Severity: rule.Medium, When: "an offered tool is not declared"},
			},
			Rationale: "People approve a bundle by the tools that its manifest shows, so any other tool was never agreed to.",
			Remedy:    "List every tool in manifest.json, or set tools_generated if they are made at run time.",
		},
		{
			ID: "supply.deprecated", Severity: rule.Low, Needs: "the registry's record of the release", Run: deprecated,
			Range: []rule.Grading{
				{Severity: rule.Low, When: "the release or its entry is deprecated"},
				{Severity: rule.Medium, When: "the entry was deleted"},
			},
			Rationale: "A deprecated server gets no fixes, and one that a registry deleted may have broken its rules.",
			Remedy:    "Move to the successor that the notice names.",
		},
		{
			ID:       "supply.provenance",
			Severity: rule.Info,
			Needs:    "the registry's attestations",
			Run:      onPublished(provenance),
			Range: []rule.Grading{
				{Severity: rule.Info, When: "there is none"},
				{Severity: rule.Low, When: "it names another repository"},
				{Severity: rule.Medium, When: "it fails its check"},
			},
			Rationale: "Provenance ties a release to the repository and workflow that built it. One that fails its check, or names another repository, is worse than none.",
			Remedy:    "Publish from CI with provenance, from the repository that the package links to.",
		},
	}
	rules = append(rules, signRule())
	rules = append(rules, installerRules()...)
	for i := range rules {
		rules[i].Check = rule.SupplyChain
	}
	return rules
}

type run = func(*rule.Facts) rule.Outcome

// onPackage runs a rule that means nothing for a remote. A saved list came from
// a server of unknown kind, so there the evidence is missing instead.
func onPackage(r run) run {
	return func(f *rule.Facts) rule.Outcome {
		switch {
		case f.Kind == observation.KindRemote:
			return rule.Inapplicable()
		case f.Package == nil:
			return rule.Unobserved()
		}
		return r(f)
	}
}

// onPublished runs a rule about a registry's records, which a local package lacks.
func onPublished(r run) run {
	return onPackage(func(f *rule.Facts) rule.Outcome {
		if f.Package.Local {
			return rule.Inapplicable()
		}
		return r(f)
	})
}

func hit(severity rule.Severity, message, location, text string) rule.Hit {
	excerpt, _ := rule.Excerpt(text, "")
	return rule.Hit{
		Severity: severity,
		Message:  message,
		Key:      location + " " + text,
		Evidence: []rule.Evidence{{Location: location, Excerpt: excerpt}},
	}
}

func malware(f *rule.Facts) rule.Outcome {
	if f.Package.Advisories == nil {
		return rule.Unobserved()
	}
	var hits []rule.Hit
	for _, a := range f.Package.Advisories.Found {
		if a.Malware {
			hits = append(hits, MalwareHit(a))
		}
	}
	if len(hits) == 0 && f.Package.Advisories.Partial {
		return rule.Unobserved()
	}
	return rule.Found(rule.Gravest(hits)...)
}

// MalwareHit returns the hit for one malware record.
func MalwareHit(a observation.Advisory) rule.Hit {
	return hit(
		"",
		fmt.Sprintf("%s %s is known malware.", a.Package, a.Version),
		a.Package+"@"+a.Version,
		a.ID+" "+a.Summary,
	)
}

// advisories gives one finding for each affected package. None is above medium:
// honest servers have flawed dependencies.
func advisories(f *rule.Facts) rule.Outcome {
	const mostEvidence = 5
	if f.Package.Advisories == nil {
		return rule.Unobserved()
	}
	var hits []rule.Hit
	index := map[string]int{}
	for _, a := range f.Package.Advisories.Found {
		if a.Malware {
			continue
		}
		key, aside := a.Package, isAside(f.Package, a.About(f.Package.Ecosystem))
		if aside {
			key += " aside"
		}
		at, ok := index[key]
		if !ok {
			at, index[key] = len(hits), len(hits)
			hits = append(hits, rule.Hit{Severity: rule.Low, Key: key, Message: a.Package + " has a published advisory."})
		}
		h := &hits[at]
		h.Key += " " + a.ID
		excerpt, _ := rule.Excerpt(fmt.Sprintf("%s (%s) %s", a.ID, cmp.Or(a.Severity, "unrated"), a.Summary), "")
		evidence := []rule.Evidence{{Location: a.Package + "@" + a.Version, Excerpt: excerpt}}
		if rule.Severity(a.Severity).AtLeast(rule.High) && !aside {
			h.Severity, h.Message = rule.Medium, a.Package+" has a serious published advisory."
			h.Evidence, evidence = evidence, h.Evidence
		}
		h.Evidence = append(h.Evidence, evidence...)
		h.Evidence = h.Evidence[:min(len(h.Evidence), mostEvidence)]
	}
	return rule.Found(rule.Gravest(hits)...)
}

func namespace(f *rule.Facts) rule.Outcome {
	p, entry := f.Package, f.Registry
	switch {
	case p != nil && p.Local, entry == nil && (p == nil || p.RegistryName == ""):
		return rule.Inapplicable()
	case entry == nil || !entry.Listed:
		return rule.Unobserved()
	case p == nil || strings.EqualFold(p.RegistryName, entry.Name):
		return rule.Found()
	case p.RegistryName != "":
		return rule.Found(
			hit(
				"",
				fmt.Sprintf("The registry lists it as %s, but the package claims another name.", entry.Name),
				"package",
				p.RegistryName,
			),
		)
	case !p.Unpacked || p.Ecosystem == observation.MCPB:
		return rule.Unobserved()
	}
	return rule.Found(
		hit(rule.Low, "The package does not name the registry entry that points to it.", "registry", entry.Name),
	)
}

func repository(f *rule.Facts) rule.Outcome {
	p, entry := f.Package, f.Registry
	switch {
	case p != nil && p.Repository != "", entry != nil && entry.Repository != "":
		return rule.Found()
	case p != nil && p.Unpacked:
		return rule.Found(hit("", "The package links to no source repository.", "package", p.Name))
	case p == nil && entry != nil:
		return rule.Found(hit("", "The registry entry links to no source repository.", "registry", entry.Name))
	}
	return rule.Unobserved()
}

func maintainers(f *rule.Facts) rule.Outcome {
	switch p := f.Package; {
	case p.Ecosystem == observation.OCI || p.Ecosystem == observation.MCPB:
		return rule.Inapplicable()
	case len(p.Maintainers) == 0:
		return rule.Unobserved()
	case len(p.Maintainers) == 1 && !p.TrustedPublisher:
		return rule.Found(hit("", "The package has a single maintainer.", "maintainers", p.Maintainers[0]))
	}
	return rule.Found()
}

func young(f *rule.Facts) rule.Outcome {
	first := f.Package.FirstPublishedAt
	if first.IsZero() || f.ObservedAt.IsZero() {
		return rule.Unobserved()
	}
	if days := int(f.ObservedAt.Sub(first).Hours() / 24); days < f.Thresholds.YoungPackageDays {
		return rule.Found(
			hit(
				"",
				fmt.Sprintf("The package was first published less than %d days ago.", f.Thresholds.YoungPackageDays),
				"first release",
				first.UTC().Format(time.DateOnly),
			),
		)
	}
	return rule.Found()
}

func installScripts(f *rule.Facts) rule.Outcome {
	if !f.Package.Unpacked {
		return rule.Unobserved()
	}
	var hits []rule.Hit
	for _, s := range f.Package.InstallScripts {
		hits = append(hits, hit("", "The package runs a script when it is installed.", "scripts."+s.Name, s.Command))
	}
	var scripted []string
	for _, d := range f.Package.Dependencies {
		if d.InstallScript {
			scripted = append(scripted, d.Name)
		}
	}
	if len(scripted) > 0 {
		hits = append(
			hits,
			hit(rule.Info, "Dependencies run scripts when they are installed.", "dependencies", strings.Join(scripted, ", ")),
		)
	}
	return rule.Found(hits...)
}

func deprecated(f *rule.Facts) rule.Outcome {
	p, entry := f.Package, f.Registry
	switch {
	case entry != nil && entry.Status == "deleted":
		return rule.Found(
			hit(rule.Medium, "The registry has deleted the entry.", "registry", cmp.Or(entry.StatusMessage, entry.Status)),
		)
	case entry != nil && entry.Status == "deprecated":
		return rule.Found(hit("", "The registry entry is deprecated.", "registry", cmp.Or(entry.StatusMessage, entry.Status)))
	case p != nil && p.Deprecated != "":
		return rule.Found(hit("", "The release is deprecated.", "package", p.Deprecated))
	case p != nil && p.Local:
		return rule.Inapplicable()
	case p != nil, entry != nil && entry.Status != "":
		return rule.Found()
	}
	return rule.Unobserved()
}

func provenance(f *rule.Facts) rule.Outcome {
	p := f.Package.Provenance
	if p == nil {
		return rule.Unobserved()
	}
	built, linked := repositoryID(p.Repository), repositoryID(f.Package.Repository)
	switch {
	case p.Status == observation.ProvenanceInvalid:
		return rule.Found(hit(rule.Medium, "The release's provenance failed its check.", "provenance", p.Detail))
	case built != "" && linked != "" && built != linked:
		return rule.Found(
			hit(
				rule.Low,
				"The release was built from another repository than it links to, "+linked+".",
				"provenance",
				p.Repository,
			),
		)
	case p.Status == observation.ProvenanceNone:
		return rule.Found(hit("", "The release has no provenance.", "provenance", string(p.Status)))
	case p.Status == observation.ProvenanceUnverified:
		return rule.Found(
			hit("", "The release has provenance, but there was no trust root to verify it by.", "provenance", string(p.Status)),
		)
	}
	return rule.Found()
}

// repositoryID returns "owner/name" from any spelling of a repository's address.
func repositoryID(address string) string {
	parts := strings.FieldsFunc(strings.ToLower(address), func(r rune) bool { return strings.ContainsRune("/:@#", r) })
	for i, part := range parts {
		if strings.Contains(part, ".") && i+2 < len(parts) {
			return parts[i+1] + "/" + strings.TrimSuffix(parts[i+2], ".git")
		}
	}
	return ""
}
