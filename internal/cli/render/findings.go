package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
)

const maxFindings, maxEvidence = 12, 3

// findings prints those that count against the server, and one line for each
// that is only information or has been waived.
func (t *terminal) findings(findings []policies.Finding) {
	shown := findings[:min(len(findings), t.most(maxFindings))]
	for i, f := range shown {
		if i == 0 || !t.brief(shown[i-1]) {
			t.blank()
		}
		t.finding(f)
	}
	if rest := len(findings) - len(shown); rest > 0 {
		t.line(0, styled(dim, fmt.Sprintf("… and %s; --verbose shows all", phrase.Count(rest, "more finding"))))
	}
}

func (t *terminal) brief(f policies.Finding) bool {
	return !t.Verbose && (f.Waived || f.Severity == policies.Info)
}

func (t *terminal) finding(f policies.Finding) {
	label := word(f.Severity)
	if f.Waived {
		label = styled(dim, "waived")
	}
	t.hanging(label.padded(labelWidth), plain(f.Message))
	if f.Waived {
		t.line(labelWidth, styled(dim, string(f.Severity)+", "+waiverNote(f.Waiver)))
	}
	if t.brief(f) {
		return
	}
	most := maxEvidence
	if f.Severity == policies.Low {
		most = 1
	}
	evidence := quoted(f, t.Verbose)
	shown := evidence[:min(len(evidence), t.most(most))]
	for i, e := range shown {
		line := append([]span{styled(dim, e.Location)}, excerpt(e)...)
		if rest := len(evidence) - len(shown); rest > 0 && i == len(shown)-1 {
			line = append(line, styled(dim, fmt.Sprintf(" (and %d more)", rest)))
		}
		t.line(labelWidth, line...)
		t.quotation(e)
		if t.Verbose && e.Why != "" {
			t.line(labelWidth, styled(dim, e.Why))
		}
	}
	if f.Earlier != nil {
		t.line(labelWidth, styled(dim, origin(f.Earlier)))
	}
	t.line(labelWidth, plain("→ "+f.Remedy), styled(dim, " ["+f.Rule+" "+f.ID+"]"))
}

// quoted returns a finding's evidence with no line repeated. One sentence can be
// evidence for several reasons, which only verbose output tells apart.
func quoted(f policies.Finding, verbose bool) []policies.Evidence {
	if verbose {
		return f.Evidence
	}
	return slices.CompactFunc(slices.Clone(f.Evidence), func(a, b policies.Evidence) bool {
		return a.Location == b.Location && a.Excerpt == b.Excerpt
	})
}

// origin says where in the server's history to read about a finding from an earlier probe.
func origin(e *policies.Earlier) string {
	if e.Server != "" && e.From != 0 {
		return fmt.Sprintf("to see the change, run mcpsonde diff %s --from %d --to %d", phrase.ShellWord(e.Server), e.From,
			e.To)
	}
	if e.Server != "" {
		return "found in " + phrase.Name(e.Server, e.Version) + " " + phrase.Moment(e.At)
	}
	if e.From != 0 {
		return fmt.Sprintf("to see the change, run mcpsonde diff on this server with --from %d --to %d", e.From, e.To)
	}
	return "found " + strings.TrimSpace(e.Version+" "+phrase.Moment(e.At))
}

// excerpt quotes evidence with the matched text marked.
func excerpt(e policies.Evidence) []span {
	if e.Excerpt == "" {
		return nil
	}
	e.Excerpt, e.Match = unindented(e.Excerpt), unindented(e.Match)
	before, after, found := strings.Cut(e.Excerpt, e.Match)
	if !found || e.Match == "" {
		return []span{plain(": " + e.Excerpt)}
	}
	return []span{plain(": " + before), styled(marked, e.Match), plain(after)}
}

var layout = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\r?\n[ \t]{0,32}){1,2}`) })

// unindented joins the lines of a text that is merely laid out. Of padding,
// enough is left over to be counted.
func unindented(text string) string { return layout().ReplaceAllString(text, " ") }

func (m *page) findings(findings []policies.Finding) {
	if len(findings) == 0 {
		return
	}
	m.printf("\n### Findings\n\n")
	// A pull-request comment holds 65,536 characters.
	shown := findings[:min(len(findings), m.most(30))]
	for _, f := range shown {
		m.printf("- **%s** %s (%s, id %s)\n", prose(string(f.Severity)), prose(f.Message), code(f.Rule), code(f.ID))
		evidence := quoted(f, m.Verbose)
		for _, e := range evidence[:min(len(evidence), m.most(maxEvidence))] {
			m.printf("  - %s %s\n", code(e.Location), code(e.Excerpt))
			if lines := quotation(e); lines != nil {
				m.codeBlock("    ", "text", lines)
			}
			if m.Verbose && e.Why != "" {
				m.printf("    - %s\n", prose(e.Why))
			}
		}
		if f.Earlier != nil {
			m.printf("  - %s\n", prose(origin(f.Earlier)))
		}
		if f.Waived {
			m.printf("  - %s\n", prose(waiverNote(f.Waiver)))
		} else {
			m.printf("  - Remedy: %s\n", prose(f.Remedy))
		}
	}
	if rest := len(findings) - len(shown); rest > 0 {
		m.printf("- … and %s\n", prose(phrase.Count(rest, "more finding")))
	}
}
