package render

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Report prints the judgement of one server. SARIF places its findings on the lines of the
// project in folder, and a is a model's advice. Either may be left out.
func (p *Printer) Report(r *policies.Report, folder string, a *advice.Advice) {
	show(p, advised(view[advisedReport]{
		data:    advisedReport{r, a},
		write:   func(w writer) { w.report(r) },
		sarif:   func() *sarif.Run { return placeOnSource(reportRun(r), r.Findings, folder) },
		subject: phrase.Name(r.Server, r.Version),
	}, a))
}

const labelWidth, stderrLines = 10, 8

// labelled writes lines beside one label. Empty lines are left out.
func (t *terminal) labelled(label string, lines ...span) {
	for _, line := range lines {
		if line.text != "" {
			t.hanging(styled(bold, label).padded(labelWidth), line)
			label = ""
		}
	}
}

// most returns how many of something to show.
func (o Options) most(usually int) int {
	if o.Verbose {
		return 1 << 30
	}
	return usually
}

func (t *terminal) report(r *policies.Report) {
	head := []span{headline(r.State)}
	if r.Grade != nil {
		head = append(head, styled(bold, fmt.Sprintf("  %s %d/100", *r.Grade, *r.Score)))
	}
	t.line(0, append(head, plain("  "+phrase.Name(r.Server, r.Version)))...)
	if sum := phrase.Arithmetic(r); sum != "" {
		t.line(0, styled(dim, sum))
	}
	if r.Reason != nil {
		t.blank()
		t.reason(r.Reason)
	}
	if d := r.Denial; d != nil {
		t.labelled("Denied", plain("by "+d.By+" on "+phrase.Moment(d.At)+": "+d.Text))
	}
	for _, gap := range r.Gaps {
		t.labelled("Unseen", plain(gap))
	}

	t.blank()
	var rows [][]span
	for _, c := range r.Checks {
		score := fmt.Sprintf("%3s", scoreOf(c.Score))
		rows = append(rows, []span{plain(phrase.Words(c.ID)), plain(score), word(c.State), styled(dim, t.gaps(c))})
	}
	t.table(2, rows)

	if r.Manifest.Tools != nil || r.Behaviour != nil {
		t.blank()
		t.facts(r)
	}
	t.findings(r.Findings)
	t.views(r)
}

// gaps says how much of a check could not be run.
func (t *terminal) gaps(c policies.Check) string {
	switch {
	case len(c.NotObserved) == 0:
		return ""
	case t.Verbose:
		return "not observed: " + strings.Join(c.NotObserved, ", ")
	case c.State == policies.Pending && c.ID == policies.VersionBehaviour:
		return "nothing earlier to compare with"
	case c.State == policies.Pending:
		return "no evidence"
	}
	return phrase.Percent(c.Coverage) + " of its rules could run"
}

func (t *terminal) reason(f *observation.Failure) {
	t.labelled("Why", plain(string(f.Code)+": "+f.Message))
	var printed []span
	for _, line := range lastLines(f.Stderr, t.most(stderrLines)) {
		printed = append(printed, styled(dim, "│ "+line))
	}
	t.labelled("Stderr", printed...)
	t.labelled("Try", plain(f.Hint))
}

func lastLines(text string, n int) []string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	lines = lines[max(len(lines)-n, 0):]
	for i, line := range lines {
		lines[i] = visible.Cut(strings.TrimSpace(line), 300)
	}
	return lines
}

func (t *terminal) facts(r *policies.Report) {
	t.labelled("Package", plain(phrase.Package(r.Package)))
	if r.Manifest.Tools != nil {
		t.labelled("Lists", plain(phrase.Listed(r.Manifest)))
		t.labelled("Read", plain(phrase.Read(r.Replies)))
		var reaches []span
		for _, p := range r.Permissions {
			reaches = append(reaches, plain(phrase.Reach(p, t.most(3))))
			for _, g := range p.Grounds {
				if t.Verbose {
					reaches = append(reaches, styled(dim, groundOf(g)))
				}
			}
		}
		if len(reaches) == 0 {
			reaches = []span{plain("nothing sensitive that its tools declare")}
		}
		t.labelled("Reaches", reaches...)
	}
	if r.Behaviour != nil {
		var did []span
		for _, phrase := range phrase.Doings(r.Behaviour) {
			did = append(did, plain(phrase))
		}
		t.labelled("Did", did...)
	}
	t.labelled("Given", plain(phrase.Tactics(r.Recipe)))
	t.labelled("Via", styled(dim, phrase.Launch(r)))
	if t.Verbose {
		for _, q := range r.Quirks {
			t.labelled("Quirk", plain(phrase.Words(q.Kind)+": "+q.Detail))
		}
		t.labelled("Digest", styled(dim, r.Digest))
	}
}

func (m *page) report(r *policies.Report) {
	m.printf("## %s: %s", prose(strings.ToUpper(string(r.State))), code(phrase.Name(r.Server, r.Version)))
	if r.Grade != nil {
		m.printf(", grade %s (%s/100)", prose(*r.Grade), prose(scoreOf(r.Score)))
	}
	m.printf("\n\n")
	if sum := phrase.Arithmetic(r); sum != "" {
		m.printf("Score: %s.\n\n", prose(sum))
	}
	if r.Reason != nil {
		m.reason(r.Reason)
	}
	if d := r.Denial; d != nil {
		m.printf("**Denied** by %s: %s\n\n", prose(d.By), prose(d.Text))
	}
	for _, gap := range r.Gaps {
		m.printf("**Unseen:** %s\n\n", prose(gap))
	}
	checks := Grid{Header: []string{"Check", "Weight", "Score", "State", "Coverage"}}
	for _, c := range r.Checks {
		checks.Add(phrase.Words(c.ID), strconv.Itoa(c.Weight), scoreOf(c.Score), phrase.Words(c.State),
			phrase.Percent(c.Coverage))
	}
	m.proseTable(checks)

	m.printf("\n")
	if about := phrase.Package(r.Package); about != "" {
		m.printf("- **Package** %s\n", prose(about))
	}
	m.printf("- **Lists** %s\n", prose(phrase.Listed(r.Manifest)))
	if read := phrase.Read(r.Replies); read != "" {
		m.printf("- **Read** %s\n", prose(read))
	}
	for _, p := range r.Permissions {
		m.printf("- **Reaches** %s\n", prose(phrase.Reach(p, 10)))
	}
	if r.Behaviour != nil {
		m.printf("- **Did** %s\n", prose(strings.Join(phrase.Doings(r.Behaviour), "; ")))
	}
	if given := phrase.Tactics(r.Recipe); given != "" {
		m.printf("- **Given** %s\n", prose(given))
	}
	m.findings(r.Findings)
	m.views(r)
}

func (m *page) reason(f *observation.Failure) {
	m.printf("%s: %s. %s\n\n", code(string(f.Code)), prose(f.Message), prose(f.Hint))
	if lines := lastLines(f.Stderr, stderrLines); len(lines) > 0 {
		for i := range lines {
			lines[i] = "│ " + lines[i]
		}
		m.fenced("text", lines)
		m.printf("\n")
	}
}
