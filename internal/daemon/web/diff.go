package web

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

type diffPage struct {
	*policies.Comparison
	Server           string
	From, To         int64
	Sides            [2]side
	Notable, Routine partialList[change]
	// Unabridged leads to the same page with no text left out, if any was.
	Unabridged string
	Raised     partialList[finding]
	Review     review
	// Release is the answer on the later side's release. Current is set if installers get another, which is not allowed.
	Release ledger.Status
	Current *ledger.Status
	// Deny is nil once it has been denied. Denial and Revoke are then set.
	Deny, Revoke *form
	Denial       *policies.Statement
	// Whole is all that it lists, for a server's first approval.
	Whole *manifestCard
	// Earlier holds the flags that an approval would clear though this diff does
	// not show them.
	Earlier  []policies.Finding
	Picker   picker
	Advice   *adviceCard
	Code     codeCard
	Packages dependencyCard
	// SignIn leads back here, for a reader from whom the code is withheld.
	SignIn string
}

type side struct {
	policies.Side
	Label, Link string
}

// parseDiffEnd reads one end of a diff. Digits alone are a point. Anything else is a
// version, which may start with @ and must if it is all digits.
func parseDiffEnd(server, text string) trust.Ref {
	if point, err := strconv.ParseUint(text, 10, 63); err == nil && point > 0 {
		return trust.Ref{Server: server, Point: int64(point)}
	}
	return trust.Ref{Server: server, Version: strings.TrimPrefix(text, "@")}
}

func (v *visit) diff() error {
	ref, history, err := v.subject()
	if err != nil {
		return err
	}
	to := parseDiffEnd(ref.Server, v.query.Get("to"))
	if !v.query.Has("to") {
		to = ref
	}
	pair, err := v.Service.Pair(v.r.Context(), parseDiffEnd(ref.Server, v.query.Get("from")), to)
	if err != nil {
		return err
	}
	judged, err := v.Service.Report(v.r.Context(), trust.Ref{Server: ref.Server, Point: pair.To})
	if err != nil {
		return err
	}
	p := diffPage{
		Comparison: v.compare(pair.Step),
		Server:     ref.Server,
		From:       pair.From,
		To:         pair.To,
	}
	if p.Review, err = v.review(judged); err != nil {
		return err
	}
	if err := p.addAnswer(v, judged, history.Decisions); err != nil {
		return err
	}
	p.Advice = v.adviceOn(ref.Server, pair.From, pair.To, pair.Step)
	p.Code, p.Packages = v.codeCard(p.Files), v.dependencyCard(p.Dependencies)
	p.SignIn = "/sign-in?next=" + url.QueryEscape(v.r.URL.RequestURI())
	p.addEarlier()
	p.addSides()
	p.addChanges(v)
	p.Raised = mapShown(truncate(v, p.Findings, findingsShown, "findings"), v.finding)
	p.Picker = newPicker(history, option{p.From, p.Sides[0].Label}, option{p.To, p.Sides[1].Label})
	return show(v, http.StatusOK, "diff", phrase.Words(p.Verdict)+": "+phrase.Step(p.Comparison), p)
}

func (p *diffPage) addSides() {
	sideOf := func(s policies.Side, point int64) side {
		label := s.Version
		if p.Old.Version == p.New.Version {
			label = strings.TrimSpace(s.Version + " " + pointName(point))
		}
		return side{s, label, phrase.PointLink(p.Server, point)}
	}
	p.Sides = [2]side{sideOf(p.Old, p.From), sideOf(p.New, p.To)}
}

// addEarlier lists the earlier flagged changes that approving this step would clear too, so that none is approved
// unseen.
func (p *diffPage) addEarlier() {
	for _, f := range p.Review.Clears {
		if !slices.ContainsFunc(p.Findings, func(shown policies.Finding) bool { return shown.ID == f.ID }) {
			p.Earlier = append(p.Earlier, f)
		}
	}
}

func (p *diffPage) addChanges(v *visit) {
	words := &wordDiffer{deadline: time.Now().Add(wordBudget), whole: v.showAll()}
	notable, routine := phrase.Fold(phrase.Edits(p.Comparison))
	p.Notable = mapShown(truncate(v, notable, changesShown, "changes"), words.diffOf)
	p.Routine = mapShown(truncate(v, routine, changesShown, "routine"), words.diffOf)
	if words.abridged {
		p.Unabridged = v.link("all", "1")
	}
}

// addAnswer says where the later release stands, and gives a reviewer what a decision on it needs.
func (p *diffPage) addAnswer(v *visit, j ledger.Judged, decisions []trust.Decision) (err error) {
	if p.Release, err = v.Service.Status(v.r.Context(), p.Server, j.Report.Version); err != nil {
		return err
	}
	if p.Current, err = v.currentInstead(p.Release); err != nil {
		return err
	}
	if p.Release.Why.Code == trust.WhyDenied {
		// An approval would allow nothing.
		p.Review.Form, p.Revoke = nil, v.revokeForm(p.Release.Why.Decision)
		p.Denial = j.Report.Denial
		return nil
	}
	p.Deny = v.denyForm(p.Server, j.Report.Version)
	approvedBefore := slices.ContainsFunc(decisions, func(d trust.Decision) bool {
		return d.Kind == trust.Approval && !d.OfDefinition() && d.Revoked == nil
	})
	if p.Review.Form != nil && !approvedBefore {
		p.Whole = &manifestCard{Instructions: j.Report.Manifest.Instructions, Lists: v.lists(j.Report.Manifest)}
	}
	return nil
}
