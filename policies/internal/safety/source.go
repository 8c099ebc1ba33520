package safety

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func sourceRules() []rule.Rule {
	return []rule.Rule{{
		ID: "code.committed-secret", Check: CodeSafety, Severity: rule.Medium, Needs: "the source",
		Run:       committedSecrets,
		Rationale: "A credential in the source is known to everyone who can read it.",
		Remedy:    "Revoke it, and read its successor from the environment.",
	}, {
		ID: "upkeep.repository-gone", Check: Upkeep, Severity: rule.Medium,
		Needs: "an answer from the repository's host", Run: gone,
		Rationale: "A link to a repository that is missing or private lends trust that nobody can check.",
		Remedy:    "Correct the link, or make the repository public.",
	}, {
		ID: "upkeep.archived", Check: Upkeep, Severity: rule.Medium, Needs: "an answer from the forge's API",
		Run:       archived,
		Rationale: "An archived repository takes no reports and gets no fixes.",
		Remedy:    "Move to a successor or a fork that is kept up.",
	}, {
		ID: "upkeep.inactive", Check: Upkeep, Severity: rule.Low,
		Needs: "the date of a commit, release or registry update", Run: inactive,
		Rationale: "A server that nobody has touched for long is unlikely to be mended quickly.",
		Remedy:    "Ask whether it is still maintained before depending on it.",
	}, {
		ID: "upkeep.no-licence", Check: Upkeep, Severity: rule.Low, Needs: "the source", Run: unlicensed,
		Rationale: "Without a licence nobody else may mend or fork it.",
		Remedy:    "Add a licence file, and name the licence in the metadata.",
	}, {
		ID: "upkeep.declared-tools", Check: Upkeep, Severity: rule.Medium,
		Needs: "a bundle's list of tools and the live one", Run: declaredTools,
		Rationale: "People choose a bundle by the tools that its manifest names, and it serves others too.",
		Remedy:    "Name every tool in the manifest.",
	}}
}

func found(message, location, excerpt string) rule.Outcome {
	return rule.Found(rule.Hit{Message: message,
		Evidence: []rule.Evidence{{Location: location, Excerpt: words.Excerpt(excerpt)}}})
}

// RepositoryOf returns the repository of an observation, or an empty one.
func RepositoryOf(o *observation.Observation) observation.Repository {
	if o.Source == nil || o.Source.Repository == nil {
		return observation.Repository{}
	}
	return *o.Source.Repository
}

// LastActive returns the latest push, release or registry update, or zero.
func LastActive(o *observation.Observation) time.Time {
	repository := RepositoryOf(o)
	times := []time.Time{repository.ActiveAt}
	if repository.Forge != nil {
		times = append(times, repository.Forge.PushedAt)
	}
	if o.Package != nil {
		times = append(times, o.Package.PublishedAt)
	}
	if o.Registry != nil {
		times = append(times, o.Registry.UpdatedAt, o.Registry.PublishedAt)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// IdleDays returns the whole days from [LastActive] to the observation.
func IdleDays(o *observation.Observation) (days int, known bool) {
	last, now := LastActive(o), cmp.Or(o.ObservedAt, RepositoryOf(o).At)
	return max(int(now.Sub(last).Hours()/24), 0), !last.IsZero() && !now.IsZero()
}

// Licence returns the name of the licence or of its file, or "".
func Licence(o *observation.Observation) string {
	repository := RepositoryOf(o)
	name := repository.License
	if repository.Forge != nil {
		name = cmp.Or(repository.Forge.License, name)
	}
	// UNLICENSED is npm's way to say that there is none.
	if p := o.Package; p != nil && p.License != "UNLICENSED" {
		name = cmp.Or(p.License, name)
	}
	return name
}

func committedSecrets(f *rule.Facts) rule.Outcome {
	audit := auditOf(f)
	if audit == nil {
		return rule.Unobserved()
	}
	var hits []rule.Hit
	for _, s := range audit.Secrets {
		if !s.Harmless {
			hits = append(hits, rule.Hit{
				Message:  "The source holds a credential (" + s.Kind + ").",
				Key:      fmt.Sprintf("%q %q", s.File, s.Redacted),
				Evidence: []rule.Evidence{{Location: words.Place(s.Position), Excerpt: s.Redacted}},
			})
		}
	}
	return rule.Found(rule.Gravest(hits)...)
}

func gone(f *rule.Facts) rule.Outcome {
	switch r := RepositoryOf(f.Observation); {
	case r.Local:
		return rule.Inapplicable()
	case r.Gone:
		return found("The linked repository is missing or private.", "repository", r.Address)
	case f.Source.Retrieved():
		return rule.Found()
	}
	return rule.Unobserved()
}

func archived(f *rule.Facts) rule.Outcome {
	switch r := RepositoryOf(f.Observation); {
	case r.Local:
		return rule.Inapplicable()
	case r.Forge == nil || r.Forge.ArchivedUnknown:
		return rule.Unobserved()
	case r.Forge.Archived:
		return found("The repository is archived.", "repository", r.Address)
	}
	return rule.Found()
}

func inactive(f *rule.Facts) rule.Outcome {
	switch days, known := IdleDays(f.Observation); {
	case !known && RepositoryOf(f.Observation).Local:
		return rule.Inapplicable()
	case !known:
		return rule.Unobserved()
	case days >= f.Thresholds.InactiveDays:
		return found(fmt.Sprintf("Nothing has been pushed or released for %d days.", days), "last activity",
			LastActive(f.Observation).UTC().Format(time.DateOnly))
	}
	return rule.Found()
}

func unlicensed(f *rule.Facts) rule.Outcome {
	switch {
	case Licence(f.Observation) != "":
		return rule.Found()
	case !f.Source.Retrieved():
		return rule.Unobserved()
	}
	return found("Neither the metadata nor the source names a licence.", "repository", "no licence file")
}

func declaredTools(f *rule.Facts) rule.Outcome {
	if f.Package == nil || len(f.Package.DeclaredTools) == 0 {
		return rule.Inapplicable()
	}
	var extra []string
	for _, tool := range f.Surface().Tools.All {
		if !slices.Contains(f.Package.DeclaredTools, tool.Name) {
			extra = append(extra, tool.Name)
		}
	}
	slices.Sort(extra)
	if len(extra) == 0 {
		return f.OverListing(nil)
	}
	return f.OverListing([]rule.Hit{{
		Message: "It serves tools that its manifest does not name.", Key: fmt.Sprintf("%q", extra),
		Evidence: []rule.Evidence{{Location: "/tools", Excerpt: words.List(extra)}},
	}})
}
