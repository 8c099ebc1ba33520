package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
)

func (p *Printer) findings(w writer, findings []policies.Finding) {
	if len(findings) == 0 {
		return
	}
	w.section("Findings")
	shown, rest := first(findings, p.room(12, 30))
	for i, f := range shown {
		if i > 0 && !p.brief(shown[i-1]) {
			w.space()
		}
		w.finding(f)
		if !p.brief(f) {
			p.findingDetails(w, f)
		}
	}
	if rest > 0 {
		w.more(phrase.Count(rest, "more finding"))
	}
}

// brief reports whether a finding goes without its details. On a screen, those that do not count against the server do.
func (o Options) brief(f policies.Finding) bool {
	counts := !f.Waived && f.Severity != policies.Info
	return o.Format == Text && !o.Verbose && !counts
}

func (p *Printer) findingDetails(w writer, f policies.Finding) {
	evidence := slices.Clone(f.Evidence)
	if !p.Verbose {
		// One sentence can be evidence for several reasons. Without the reasons, it is shown once.
		for i := range evidence {
			evidence[i].Why = ""
		}
		evidence = slices.CompactFunc(evidence, func(a, b policies.Evidence) bool {
			return a.Location == b.Location && a.Excerpt == b.Excerpt
		})
	}
	most := p.most(3)
	if f.Severity == policies.Low {
		most = p.room(1, 3)
	}
	shown, rest := first(evidence, most)
	for i, e := range shown {
		after := ""
		if rest > 0 && i == len(shown)-1 {
			after = fmt.Sprintf(" (and %d more)", rest)
		}
		w.evidence(e, after)
	}
	if f.Earlier != nil {
		w.detail(origin(f.Earlier))
	}
	w.remedy(f)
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
