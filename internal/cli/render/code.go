package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/diff/patch"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
)

// numbered returns the lines round a finding, each after its number, with > at the one in question.
func numbered(lines []patch.Line) (shown []string) {
	for _, l := range lines {
		pointer, width := " ", len(strconv.Itoa(lines[len(lines)-1].Number))
		if l.Flagged {
			pointer = ">"
		}
		line := fmt.Sprintf("%s %*d │ %s", pointer, width, l.Number, visible.Code(l.Text))
		shown = append(shown, strings.TrimRight(line, " "))
	}
	return shown
}

// quotation returns the code or the request that evidence is about, safe to print. Each line starts with text of ours.
func quotation(e policies.Evidence) []string {
	lines := numbered(e.Lines)
	if e.Request != "" {
		head, body, _ := strings.Cut(e.Request, "\n")
		lines = append(lines, "│ "+visible.Line(head))
		if body != "" {
			lines = append(lines, "│ "+visible.Line(body))
		}
	}
	return lines
}

// addQuotation gives a location its line, the neighbours and the request.
func addQuotation(l *sarif.Location, e policies.Evidence) {
	if e.Request != "" {
		l.Properties = sarif.NewPropertyBag().Add("request", e.Request)
	}
	at := slices.IndexFunc(e.Lines, func(line patch.Line) bool { return line.Flagged })
	if at < 0 || l.PhysicalLocation.Region == nil {
		return
	}
	var texts []string
	for _, line := range e.Lines {
		texts = append(texts, visible.Code(line.Text))
	}
	around := sarif.NewRegion().WithStartLine(e.Lines[0].Number).WithEndLine(e.Lines[len(e.Lines)-1].Number)
	l.PhysicalLocation.ContextRegion = around.WithSnippet(sarif.NewArtifactContent().WithText(strings.Join(texts, "\n")))
	l.PhysicalLocation.Region.Snippet = sarif.NewArtifactContent().WithText(texts[at])
}

// unified returns a file's diff, safe to print. Each line starts with a character of ours.
func unified(f policies.File) []string {
	was, now := "a/"+visible.Line(cmp.Or(f.OldPath, f.Path)), "b/"+visible.Line(f.Path)
	if f.Status == diff.Added {
		was = "/dev/null"
	}
	if f.Status == diff.Removed {
		now = "/dev/null"
	}
	lines := []string{"--- " + was, "+++ " + now}
	for _, h := range f.Hunks {
		lines = append(lines, h.Header)
		for _, l := range h.Lines {
			lines = append(lines, cmp.Or(l.Sign, " ")+visible.Code(l.Text))
		}
	}
	return lines
}
