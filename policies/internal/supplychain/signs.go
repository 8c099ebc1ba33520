package supplychain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func signRule() rule.Rule {
	return rule.Rule{
		ID: "supply.code-sign", Severity: rule.Medium, Needs: "the code of the installed tree", Run: codeSigns,
		Range: []rule.Grading{
			{Severity: rule.Info, When: "the package's purpose explains the sign"},
			{Severity: rule.Medium, When: "it does not"},
			{Severity: rule.High, When: "the same code also has a way out, or goes on to what no purpose calls for"},
		},
		Rationale: "Honest code seldom opens a store of credentials, writes to a start-up file, serialises the whole " +
			"environment, runs what it decoded or fetched, or hides itself.",
		Remedy: "Read the lines. If they are honest, waive the finding; if not, do not install it, and tell the registry.",
	}
}

// SignSeverity grades a sign by what the code does and by the package's purpose.
func SignSeverity(s observation.CodeSign) rule.Severity {
	switch {
	case s.Flagrant != "":
		return rule.High
	case s.Purpose != "":
		return rule.Info
	case s.WayOut != "":
		return rule.High
	}
	return rule.Medium
}

// SignKey identifies a sign whatever its package's version, and wherever in it the code moves.
func SignKey(p observation.TreePackage, s observation.CodeSign) string {
	return fmt.Sprintf("%q %s %d", diff.TreeKey(p), s.Kind, s.Extent())
}

// Introduce names a package of the tree and the chain that brought it in, as the subject of a sentence.
func Introduce(p observation.TreePackage) string {
	name := words.Clip(strings.TrimSuffix(p.Name+"@"+p.Version, "@"), 120)
	var notes []string
	if !p.Own && len(p.Chain) > 1 {
		notes = append(notes, "brought in by "+words.Clip(strings.Join(p.Chain[:len(p.Chain)-1], " > "), 400))
	}
	if p.NotRun != "" {
		notes = append(notes, "read but not run, as "+p.NotRun)
	}
	if notes == nil {
		return name
	}
	return name + " (" + strings.Join(notes, "; ") + ")"
}

// Deed says what a sign shows, as the rest of that sentence.
func Deed(s observation.CodeSign) string {
	says := s.Does + " at " + words.Clip(words.Place(s.Position), 200)
	switch {
	case s.Flagrant != "":
		return says + ", and " + s.Flagrant
	case s.WayOut != "":
		return says + ", with a way out by " + s.WayOut
	}
	return says
}

// PlaceIn locates a position for evidence. A dependency's file comes after its name and version.
func PlaceIn(p observation.TreePackage, at observation.Position) string {
	if p.Own {
		return words.Place(at)
	}
	return p.Name + "@" + p.Version + "/" + words.Place(at)
}

// SignEvidence shows a sign's line.
func SignEvidence(p observation.TreePackage, s observation.CodeSign) rule.Evidence {
	excerpt, _ := rule.Excerpt(strings.TrimSpace(s.Text()), "")
	return rule.Evidence{Location: PlaceIn(p, s.Position), Excerpt: excerpt}
}

func codeSigns(f *rule.Facts) rule.Outcome {
	switch {
	// An earlier release did not read trees, and its evidence keeps the state that it had.
	case f.Kind == observation.KindRemote, f.Tree == nil && f.Examination == 0:
		return rule.Inapplicable()
	case f.Tree == nil:
		return rule.Unobserved()
	}
	var hits []rule.Hit
	var explainedIn []string
	explained := rule.Hit{Severity: rule.Info, Key: "explained"}
	for _, p := range f.Tree.Packages {
		for _, s := range p.Signs {
			severity, evidence := SignSeverity(s), SignEvidence(p, s)
			if severity != rule.Info {
				hits = append(hits, rule.Hit{
					Severity: severity, Message: Introduce(p) + " " + Deed(s) + ".", Key: SignKey(p, s),
					Evidence: []rule.Evidence{evidence},
				})
				continue
			}
			explainedIn = append(explainedIn, p.Name)
			if len(explained.Evidence) < words.MostEvidence {
				explained.Evidence = append(explained.Evidence, evidence)
			}
		}
	}
	hits = rule.Gravest(hits)
	if explainedIn != nil {
		explained.Message = "The purpose of " + words.List(slices.Compact(explainedIn)) +
			" explains code that would otherwise be suspect."
		hits = append(hits, explained)
	}
	return rule.Found(hits...)
}
