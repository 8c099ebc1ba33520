package web

import (
	"errors"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

const findingsShown, quotesShown = 50, 5

// finding is a finding ready to be read and, if Waive is set, waived.
type finding struct {
	policies.Finding
	Quotes partialList[quote]
	Waive  *form
	// Revoke is set if it has been waived.
	Revoke *form
	// Origin leads to the earlier change or probe that it comes from.
	Origin string
	// Urged opens the form, for a finding that a decision has left counting.
	Urged bool
}

// quote is evidence split around the text that the rule turned on.
type quote struct{ Location, Before, Match, After string }

func (v *visit) finding(f policies.Finding) finding {
	return finding{
		Finding: f,
		Quotes: mapShown(truncate(v, f.Evidence, quotesShown, "finding-"+f.ID), func(e policies.Evidence) quote {
			if before, after, found := strings.Cut(e.Excerpt, e.Match); found {
				return quote{e.Location, before, e.Match, after}
			}
			return quote{Location: e.Location, Before: e.Excerpt}
		}),
	}
}

// review is where a piece of evidence stands with the people who decide on it.
type review struct {
	Report *policies.Report
	// Approval is set once it has been approved.
	Approval *trust.Decision
	// Form is set if it can be approved now. If not, Refusal says why, and
	// Newest may lead to the evidence that has overtaken it.
	Form            *form
	Refusal, Newest string
	// Clears and Stays are the findings that count, by what an approval does to them.
	Clears, Stays []policies.Finding
	// SinceBaseline leads to the diff that spans every step behind Clears.
	SinceBaseline string
}

func (v *visit) review(j ledger.Judged) (review, error) {
	r := review{Report: j.Report, Approval: j.Approval}
	for _, f := range j.Report.Findings {
		if trust.Counts(f) && f.Check == policies.VersionBehaviour && !j.Case.Approved {
			r.Clears = append(r.Clears, f)
		} else if trust.Counts(f) {
			r.Stays = append(r.Stays, f)
		}
	}
	if r.Approval != nil {
		return r, nil
	}
	if !j.Case.Observation.Complete() {
		r.Refusal = "this probe has no complete tool list, so there is nothing to approve"
		return r, nil
	}
	err := v.Service.CheckApproval(v.r.Context(), trust.Ref{Server: j.Report.Server, Point: j.Point}, j.Report.Digest)
	if trust.Is(err, trust.Outdated) {
		r.Refusal = "a later probe found something else, so this evidence can no longer be approved"
		r.Newest = stepLink(j.Report.Server, j.Report.Version)
		return r, nil
	}
	r.Form = approving().form(v, evidenceValues(j))
	if err == nil && len(r.Clears) > 0 {
		r.SinceBaseline = sinceBaseline(j)
	}
	return r, err
}

func sinceBaseline(j ledger.Judged) string {
	if len(j.Case.Open) > 0 {
		return phrase.DiffLink(j.Report.Server, j.Case.Open[0].From, j.Point)
	}
	if j.Previous == 0 {
		return ""
	}
	return phrase.DiffLink(j.Report.Server, j.Previous, j.Point)
}

// refusalIn splits an error into a refusal's message, or a fault of ours.
func refusalIn(err error) (string, error) {
	if refusal, ok := errors.AsType[*trust.Error](err); ok {
		return refusal.Message, nil
	}
	return "", err
}
