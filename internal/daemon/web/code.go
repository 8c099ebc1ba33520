package web

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/diff/patch"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	filesShown, dependenciesShown = 100, 8
	// linesOpen is how much code stands unfolded in a diff whose code has no finding.
	linesOpen = 80
)

// codeCard is the files that a step changed.
type codeCard struct {
	// Flagged has only the hunks that hold findings, and Rest all the others.
	Flagged []codeFile
	Rest    partialList[codeFile]
	Total   int
	// Whole leads to the same page with nothing left out, if anything was.
	Whole string
}

type codeFile struct {
	policies.File
	Open bool
	// Partly is set if some of its hunks hold findings, and are shown apart.
	Partly bool
}

// texts returns the reader of the code of some evidence, or nil if this visitor may not read it.
func (v *visit) texts(observations ...*observation.Observation) observation.Texts {
	return v.Service.TextsFor(v.r.Context(), v.role(), observations...)
}

// compare judges a step, with as much of its code as this visitor may read.
func (v *visit) compare(step policies.Step) *policies.Comparison {
	detail := policies.DetailOf(true, v.showAll())
	return v.Service.Compare(v.r.Context(), step, v.texts(step.Old, step.New), detail)
}

func (v *visit) codeCard(files []policies.File) codeCard {
	card := codeCard{Total: len(files)}
	var rest []codeFile
	room := linesOpen
	for _, f := range files {
		if f.Abridged && !v.showAll() {
			card.Whole = v.link("all", "1") + "#code"
		}
		others := codeFile{File: f, Partly: f.Flagged()}
		others.Hunks = slices.DeleteFunc(slices.Clone(f.Hunks), func(h patch.Hunk) bool { return h.Flagged })
		if f.Flagged() {
			f.Hunks = slices.DeleteFunc(slices.Clone(f.Hunks), func(h patch.Hunk) bool { return !h.Flagged })
			card.Flagged = append(card.Flagged, codeFile{File: f, Open: true})
			room = 0
			others.Note = ""
			if len(others.Hunks) == 0 {
				continue
			}
		}
		lines := 0
		for _, h := range others.Hunks {
			lines += len(h.Lines)
		}
		room -= lines
		others.Open = !f.Minor() && room >= 0
		rest = append(rest, others)
	}
	card.Rest = truncate(v, rest, filesShown, "code")
	return card
}

// dependencyCard shows the first few dependencies, and folds the rest.
type dependencyCard struct {
	Movement     string
	Open, Folded partialList[diff.DependencyChange]
}

func (v *visit) dependencyCard(all []diff.DependencyChange) dependencyCard {
	open := min(len(all), dependenciesShown)
	return dependencyCard{
		Movement: phrase.Movement(all),
		Open:     truncate(v, all[:open], open, "dependencies"),
		Folded:   truncate(v, all[open:], changesShown, "dependencies"),
	}
}
