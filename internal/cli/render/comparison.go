package render

import (
	"fmt"
	"slices"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Comparison prints the verdict on a step, then what matters most in it, then a model's advice if a is not nil.
func (p *Printer) Comparison(c *policies.Comparison, a *advice.Advice) {
	show(p, advised(view[advisedComparison]{
		data:    advisedComparison{c, a},
		write:   func(w writer) { p.comparison(w, c) },
		sarif:   func() *sarif.Run { return comparisonRun(c) },
		subject: phrase.Name(c.New.Server, c.New.Version),
	}, a))
}

func (p *Printer) comparison(w writer, c *policies.Comparison) {
	w.title(title{state: string(c.Verdict), subject: phrase.Step(c), summary: c.Summary, notes: c.Notes})
	for _, side := range []policies.Side{c.Old, c.New} {
		p.failure(w, phrase.Name(side.Server, side.Version), side.Reason)
	}
	if len(c.NewPermissions) > 0 {
		w.space()
	}
	for _, permission := range c.NewPermissions {
		w.fact("Gains", phrase.Reach(permission, p.room(3, 10)))
	}
	p.findings(w, c.Findings)
	p.changes(w, phrase.Edits(c))
	p.dependencies(w, c.Dependencies)
	p.files(w, c.Files)
}

// changes spells out the notable changes, or a few routine ones where there is nothing else to see.
func (p *Printer) changes(w writer, all []policies.Change) {
	if len(all) == 0 {
		return
	}
	notable, routine := phrase.Fold(all)
	most := min(len(notable), p.room(15, 20))
	if most == 0 || p.Verbose {
		most = p.most(3)
	}
	ranked := slices.Concat(notable, routine)
	shown, rest := first(ranked, most)
	w.section("Changes")
	for _, c := range shown {
		w.change(c)
	}
	if rest > 0 {
		w.foldedChanges(ranked[len(shown):])
	}
}

func (p *Printer) dependencies(w writer, all []diff.DependencyChange) {
	if len(all) == 0 {
		return
	}
	shown, rest := first(all, p.room(24, 50))
	w.dependencies(phrase.Movement(all), shown)
	if rest > 0 {
		w.more(fmt.Sprint(rest, " more"))
	}
}

func (p *Printer) files(w writer, all []policies.File) {
	if len(all) == 0 {
		return
	}
	patched := slices.DeleteFunc(slices.Clone(all), func(f policies.File) bool { return len(f.Hunks) == 0 })
	if len(patched) > 0 {
		w.files(all, "")
	} else {
		shown, rest := first(all, p.room(12, 50))
		w.files(shown, "diff --code shows their lines")
		if rest > 0 {
			w.more(fmt.Sprint(rest, " more"))
		}
	}
	if !p.Verbose && slices.ContainsFunc(all, func(f policies.File) bool { return f.Abridged }) {
		w.hint("--code with --verbose shows the lines that are left out")
	}
	for _, f := range patched {
		w.blank()
		w.patch(f)
	}
}
