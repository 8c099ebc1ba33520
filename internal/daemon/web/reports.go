package web

import (
	"math"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

const reportsShown = 20

type reportsPage struct {
	Reports partialList[reported]
	Decided *afterDecision
}

// reported is a definition that a guard withheld, with the forms that decide on it.
type reported struct {
	ledger.Assessed
	Noun, Text string
	Raised     partialList[finding]
	Edits      partialList[change]
	// Approve is nil until each finding that blocks it has been waived.
	Approve, Dismiss *form
}

func (v *visit) reports() error {
	ctx, server := v.r.Context(), v.query.Get("id")
	all, err := v.Service.Reports(ctx, server, longestQueue)
	if err != nil {
		return err
	}
	slices.SortStableFunc(all, func(a, b store.Reported) int { return b.Severity.Rank() - a.Severity.Rank() })
	chosen := truncate(v, all, reportsShown, "reports")
	assessed, err := v.Service.Assess(ctx, chosen.Shown)
	if err != nil {
		return err
	}
	decisions, err := v.Service.Decisions(ctx, "", server, 0, math.MaxInt32)
	if err != nil {
		return err
	}
	p := reportsPage{Reports: partialList[reported]{Total: chosen.Total, More: chosen.More}}
	words := &wordDiffer{deadline: time.Now().Add(wordBudget), whole: true}
	for _, r := range assessed {
		p.Reports.Shown = append(p.Reports.Shown, v.reported(r, decisions, words))
	}
	onThisPage := func(w ledger.Waiting) bool { return w.Withheld != nil && w.Server == server }
	if p.Decided, err = v.justDecided(decisions, onThisPage); err != nil {
		return err
	}
	return show(v, http.StatusOK, "reports", "Reports from guards", p)
}

func (v *visit) reported(r ledger.Assessed, decisions []trust.Decision, words *wordDiffer) reported {
	named := url.Values{"id": {r.Server}, "digest": {r.Digest}}
	shown := reported{
		Assessed: r, Noun: permit.Noun(r.List), Text: indented(r.Definition),
		Edits:   mapShown(truncate(v, r.Changes, changesShown, "reports"), words.diffOf),
		Dismiss: dismissing().form(v, named).secondary(),
	}
	if !r.Blocked() {
		shown.Approve = approving().form(v, named)
	}
	ofServer := slices.DeleteFunc(slices.Clone(decisions), func(d trust.Decision) bool { return d.Server != r.Server })
	shown.Raised = mapShown(truncate(v, r.Findings, findingsShown, "reports"), func(f policies.Finding) finding {
		raised := v.finding(f)
		raised.Revoke = v.revokingWaiver(f, ofServer)
		if !f.Waived && f.Severity.AtLeast(policies.High) {
			values := url.Values{"id": {r.Server}, "version": {r.Version}, "finding": {f.ID}, "report": {r.Digest}}
			raised.Waive = waiving().form(v, values)
		}
		return raised
	})
	return shown
}

func dismissing() action {
	return action{
		path: "/dismiss", button: "Dismiss", role: tokens.RoleDecide,
		fields: []field{{Name: "id"}, {Name: "digest"}, {Name: "reason", Label: "Reason to dismiss", Required: true}},
		describe: func(in url.Values) string {
			return "the report " + trust.ShortDigest(in.Get("digest")) + " of " + in.Get("id")
		},
		run: func(v *visit, in url.Values) (string, error) {
			return pageAfter(v.Service.Dismiss(v.r.Context(), in.Get("id"), in.Get("digest"), v.signatureWithDefaultReason(in)))
		},
	}
}
