package render

import (
	"fmt"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Comparison prints the verdict on a step, then what matters most in it, then a model's advice if a is not nil.
func (p *Printer) Comparison(c *policies.Comparison, a *advice.Advice) {
	show(p, advised(view[advisedComparison]{
		data:    advisedComparison{c, a},
		write:   func(w writer) { w.comparison(c) },
		sarif:   func() *sarif.Run { return comparisonRun(c) },
		subject: phrase.Name(c.New.Server, c.New.Version),
	}, a))
}

func signOf(k diff.Kind) span {
	switch k {
	case diff.Added:
		return styled(green, "+")
	case diff.Removed:
		return styled(red, "-")
	default:
		return styled(yellow, "~")
	}
}

func placeOf(c diff.Change) string {
	if len(c.Also) > 0 {
		return fmt.Sprintf("%s and %s", c.Path, phrase.Count(len(c.Also), "other place"))
	}
	return string(c.Path)
}

func (t *terminal) comparison(c *policies.Comparison) {
	t.line(0, headline(c.Verdict), plain("  "+phrase.Step(c)))
	if c.Summary != "" {
		t.line(0, plain(c.Summary))
	}
	for _, note := range c.Notes {
		t.line(0, styled(dim, note))
	}
	for _, side := range []policies.Side{c.Old, c.New} {
		if side.Reason != nil {
			t.blank()
			t.labelled("Side", plain(phrase.Name(side.Server, side.Version)))
			t.reason(side.Reason)
		}
	}
	if len(c.NewPermissions) > 0 {
		t.blank()
		var gained []span
		for _, p := range c.NewPermissions {
			gained = append(gained, plain(phrase.Reach(p, t.most(3))))
		}
		t.labelled("Gains", gained...)
	}
	t.findings(c.Findings)

	shown, folded := t.chosen(phrase.Edits(c), 15)
	if len(shown) > 0 {
		t.blank()
	}
	for _, change := range shown {
		t.change(0, change)
	}
	if len(folded) > 0 {
		t.line(0, styled(dim, fmt.Sprintf("… %s folded; --verbose shows all", phrase.Count(len(folded), "lesser change"))))
	}
	t.dependencies(c.Dependencies)
	t.files(c.Files)
}

// chosen picks the changes to spell out: the notable ones, or a few routine
// ones where there is nothing else to see.
func (o Options) chosen(changes []policies.Change, most int) (shown, folded []policies.Change) {
	notable, routine := phrase.Fold(changes)
	n := min(len(notable), most)
	if o.Verbose {
		n = len(changes)
	} else if n == 0 {
		n = min(len(routine), 3)
	}
	ranked := append(notable, routine...)
	return ranked[:n], ranked[n:]
}

func (t *terminal) change(indent int, c policies.Change) {
	t.write(span{}.padded(indent))
	t.write(signOf(c.Kind).padded(2))
	indent += 2
	t.wrapped(indent, plain(c.Summary), styled(dim, " "+placeOf(c.Change)))
	before, after := phrase.Gist(c.Change)
	if t.Verbose {
		before, after = phrase.Shown(c.Before), phrase.Shown(c.After)
	}
	if phrase.SummarySaysAll(c.Change) {
		return
	}
	if before == "" || after == "" {
		if text := before + after; text != "" {
			t.line(indent+2, styled(signOf(c.Kind).style, visible.Cut(text, t.most(240))))
		}
		return
	}
	var line []span
	for i, e := range phrase.Elide(phrase.WordDiff(before, after), t.most(40)) {
		followsRemoval := i > 0 && line[len(line)-1].style == struck
		if e.Added && t.Colour && followsRemoval {
			line = append(line, styled(dim, "→")) // or the old word would run into the new
		}
		line = append(line, t.edit(e))
	}
	if most := t.most(40); len(line) > most {
		line = append(line[:most], styled(dim, " …"))
	}
	t.line(indent+2, line...)
}

// edit marks words by colour and line, or where there is none as git does.
func (t *terminal) edit(e phrase.Edit) span {
	text := visible.Cut(e.Text, t.most(600))
	switch {
	case e.Removed && t.Colour:
		return styled(struck, text)
	case e.Added && t.Colour:
		return styled(inserted, text)
	case e.Removed:
		return plain("[-" + text + "-]")
	case e.Added:
		return plain("{+" + text + "+}")
	}
	return plain(text)
}

func (m *page) comparison(c *policies.Comparison) {
	m.printf("## %s: %s\n\n", prose(strings.ToUpper(phrase.Words(c.Verdict))), code(phrase.Step(c)))
	for _, sentence := range append([]string{c.Summary}, c.Notes...) {
		if sentence != "" {
			m.printf("- %s\n", prose(sentence))
		}
	}
	for _, p := range c.NewPermissions {
		m.printf("- **Gains** %s\n", prose(phrase.Reach(p, 10)))
	}
	for _, side := range []policies.Side{c.Old, c.New} {
		if side.Reason != nil {
			lack := markup("has no tool list")
			if side.Reason.Code == observation.Unchecked {
				lack = "cannot pass"
			}
			m.printf("\n%s %s. ", code(phrase.Name(side.Server, side.Version)), lack)
			m.reason(side.Reason)
		}
	}
	m.findings(c.Findings)

	shown, folded := m.chosen(phrase.Edits(c), 20)
	if len(shown) > 0 {
		m.printf("\n### Changes\n")
	}
	for _, change := range shown {
		m.printf("\n%s %s\n", code(placeOf(change.Change)), prose(change.Summary))
		if !phrase.SummarySaysAll(change.Change) {
			m.printf("\n")
			m.sides(change.Change)
		}
	}
	if len(folded) > 0 {
		m.printf("\n<details><summary>%s</summary>\n\n", prose(phrase.Count(len(folded), "lesser change")))
		for _, change := range folded[:min(len(folded), 100)] {
			m.printf("- %s %s\n", code(placeOf(change.Change)), prose(change.Summary))
		}
		m.printf("\n</details>\n")
	}
	m.dependencies(c.Dependencies)
	m.files(c.Files)
}

// sides writes a change as a removed and an added line.
func (m *page) sides(c diff.Change) {
	var before, after string
	for _, e := range phrase.Elide(phrase.WordDiff(phrase.Gist(c)), m.most(60)) {
		if !e.Added {
			before += e.Text
		}
		if !e.Removed {
			after += e.Text
		}
	}
	var lines []string
	for _, line := range []string{"- " + before, "+ " + after} {
		if len(line) > 2 {
			lines = append(lines, visible.Cut(line, m.most(800)))
		}
	}
	if len(lines) > 0 {
		m.fenced("diff", lines)
	}
}
