package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Allowed words whether a release may be used.
func Allowed(allowed bool) string {
	if allowed {
		return "allowed"
	}
	return "not allowed"
}

// Decided prints a decision, where it leaves the release, and what an approval accepted.
func (p *Printer) Decided(d ledger.Decided) {
	s := d.Status
	sentence := fmt.Sprintf("%s. The state of %s is %s, and it is %s.",
		Decision(d.Decision), Name(s.Server, s.Version), s.State, Allowed(s.Allowed))
	var accepted string
	if len(d.Accepted) > 0 {
		accepted = "The approval accepts " + Count(len(d.Accepted), "finding") + ":"
	} else if d.Accepted != nil {
		accepted = "There was no finding of medium or worse to accept."
	}
	show(p, view[ledger.Decided]{
		data: d,
		text: func(t *terminal) {
			t.line(0, plain(sentence))
			if accepted != "" {
				t.line(0, plain(accepted))
			}
			for _, f := range d.Accepted {
				t.line(2, plain(FindingLine(f)))
			}
		},
		markdown: func(m *page) {
			m.printf("%s\n", prose(strings.TrimSpace(sentence+" "+accepted)))
			for _, f := range d.Accepted {
				m.printf("- %s\n", prose(FindingLine(f)))
			}
		},
		oneLine: true,
	})
}

// FindingLine tells of a finding in one line, whatever its message holds.
func FindingLine(f policies.Finding) string {
	return fmt.Sprintf("%s: %s [%s %s]", f.Severity, strings.Join(strings.Fields(f.Message), " "), f.Rule, f.ID)
}

// Decisions prints approvals, waivers and denials.
func (p *Printer) Decisions(decisions []store.Decision) {
	g := Grid{Header: []string{"ID", "Made (UTC)", "Server", "Decision"}, Empty: "Nothing has been decided."}
	for _, d := range decisions {
		g.Rows = append(g.Rows, []string{strconv.FormatInt(d.ID, 10), Moment(d.At), d.Server, Decision(d)})
	}
	Table(p, struct {
		Decisions []store.Decision `json:"decisions"`
	}{decisions}, g)
}

// Decision tells who decided what and why, and who has undone it.
func Decision(d store.Decision) string {
	what := string(d.Kind) + " " + d.Subject
	switch d.Kind {
	case store.Approval:
		what = "approved " + strings.TrimSpace(d.Version+" evidence "+ledger.ShortDigest(d.Subject))
		if d.OfDefinition() {
			what = "approved the " + d.About + " as a guard reported it, " + ledger.ShortDigest(d.Subject)
		}
	case store.Waiver:
		if what = "waived finding " + d.Subject; d.About != "" {
			what += " (" + strings.TrimSuffix(d.About, ".") + ")"
		}
	case store.Denial:
		what = "denied " + cmp.Or(d.Version, "every release")
	case store.Review:
		what = "says that it " + d.Subject
	case store.Retraction:
		what = "retracted the answer of " + d.Subject
	case store.Reinstatement:
		what = "reinstated the answer of " + d.Subject
	}
	if !d.Until.IsZero() {
		what += " until " + End(d.Until)
	}
	told := d.By + " " + what + ": " + d.Reason
	if r := d.Revoked; r != nil {
		told += "; " + r.By + " revoked this on " + Moment(r.At) + ": " + r.Reason
	}
	return told
}

// End gives the end of a waiver as it was entered. A date lasts until the midnight after it.
func End(until time.Time) string {
	if until = until.UTC(); until.Equal(until.Truncate(24 * time.Hour)) {
		return until.AddDate(0, 0, -1).Format(time.DateOnly)
	}
	return Moment(until)
}
