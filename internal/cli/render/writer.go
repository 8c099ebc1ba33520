package render

import (
	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// writer decides how each part of a result looks, and escapes whatever it is given.
// [terminal] writes text and [page] writes Markdown. Their callers decide what is said.
type writer interface {
	title(title)
	// section starts a part whose name only a page shows.
	section(name string)
	// blank is an empty line, and space is one that only a screen needs.
	blank()
	space()
	sentence(text string)
	item(text string)
	warning(label, text string)
	// fact and minorFact write nothing for an empty text.
	fact(label, text string)
	minorFact(label, text string)
	// more says what was left out, as in "3 more findings".
	more(what string)
	// hint tells of a flag, which is of no use to the reader of a page.
	hint(text string)
	grid(Grid)

	// failure says why a probe gave no result. side names it in a comparison, and is otherwise "".
	failure(side string, f *observation.Failure, stderr []string)
	checks([]policies.Check)
	finding(policies.Finding)
	evidence(e policies.Evidence, after string)
	detail(text string)
	remedy(policies.Finding)
	change(policies.Change)
	foldedChanges([]policies.Change)
	dependencies(summary string, shown []diff.DependencyChange)
	files(shown []policies.File, hint string)
	patch(policies.File)
	summary(phrase.ViewSummary)
	advice(*advice.Advice)
}

// title opens a report, which may have a grade, or a comparison, which may have a summary and notes.
type title struct {
	state, subject           string
	grade, score, arithmetic string
	summary                  string
	notes                    []string
}

// most returns how many of something to show.
func (o Options) most(usually int) int {
	if o.Verbose {
		return 1 << 30
	}
	return usually
}

// room is [Options.most] for a number that depends on the format. A page has
// more room than a screen, but must fit the 65,536 characters of a pull-request comment.
func (o Options) room(onScreen, onPage int) int {
	if o.Format == Markdown {
		return o.most(onPage)
	}
	return o.most(onScreen)
}

// first returns the first n of a list, and how many that leaves out.
func first[T any](all []T, n int) (shown []T, rest int) {
	n = min(n, len(all))
	return all[:n], len(all) - n
}
