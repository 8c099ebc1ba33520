package view

import (
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

// Rubric names what a scorecard measures: the protocol's revision, and the
// edition of the axes.
const Rubric = "2026-07-28/1"

// Scorecard is the result of the scorecard policy.
type Scorecard struct {
	Rubric string `json:"rubric"`
	// Commit is "" for a folder that was read as it stands, which is never filed.
	Commit string      `json:"commit"`
	Source *SourceRead `json:"source"`
	// Grade is nil while an axis is pending.
	Grade  *string `json:"grade"`
	Axes   []Axis  `json:"axes"`
	Status Stage   `json:"status"`
	// RespondBy is the end of the response window, once a draft is filed.
	RespondBy time.Time `json:"respond_by,omitzero"`
	Filing    *Filing   `json:"filing,omitempty"`
}

// Stage is how far a scorecard is on its way to the public.
type Stage string

// The stages.
const (
	Draft     Stage = "draft"
	Private   Stage = "private" // an F that has not been disclosed to the maintainer
	Published Stage = "published"
)

// Filing is what has been put on record about one commit's scorecard.
type Filing struct {
	DraftedAt   time.Time  `json:"drafted_at"`
	Response    *Statement `json:"response,omitempty"`
	Disclosure  *Statement `json:"disclosure,omitempty"`
	Publication *Statement `json:"publication,omitempty"`
}

// Axis is one of the six, with the behaviour and the files that it rests on.
type Axis struct {
	ID       string          `json:"id"`
	State    State           `json:"state"`
	Detail   string          `json:"detail"`
	Evidence []rule.Evidence `json:"evidence"`
	// Exploitable marks a failure that a caller can use as it stands.
	Exploitable bool `json:"exploitable,omitempty"`
}

const authorizationAxis, hygieneAxis = "authorization", "security_hygiene"

// Scorecard grades the source's conformance. It reads nothing that was seen live.
func (in Input) Scorecard() *Scorecard {
	card := &Scorecard{Rubric: Rubric, Source: sourceRead(in.Source), Status: Draft, Filing: in.Record.Filing}
	if card.Source != nil {
		card.Commit = card.Source.Commit
	}
	unread := whyUnverified(in.Source)
	for _, a := range []struct {
		id       string
		evaluate func(design) Axis
	}{
		{"transport", design.transport}, {"stateless_core", design.statelessCore}, {"lifecycle", design.lifecycle},
		{authorizationAxis, design.authorization}, {"tool_design", design.toolDesign}, {hygieneAxis, design.hygiene},
	} {
		result := axis(Pending, unread)
		if unread == "" {
			result = a.evaluate(design{in.Source.Audit.Signs, in.Outcomes})
		}
		result.ID = a.id
		card.Axes = append(card.Axes, result)
	}
	if letter := letterOf(card.Axes); letter != "" {
		card.Grade = &letter
	}

	var filing Filing
	if card.Filing != nil {
		filing = *card.Filing
		card.RespondBy = filing.DraftedAt.AddDate(0, 0, in.Settings.Scorecard.ResponseDays)
	}
	// A pending axis withholds the letter, and must not let the finding out.
	if filing.Disclosure == nil && slices.ContainsFunc(card.Axes, func(a Axis) bool { return a.Exploitable }) {
		card.Status = Private
	} else if filing.Publication != nil {
		card.Status = Published
	}
	return card
}

// letterOf returns "" while an axis is pending.
func letterOf(axes []Axis) string {
	count := map[State]int{}
	var insecure, exploitable bool
	for _, a := range axes {
		count[a.State]++
		insecure = insecure || a.State == Fail && (a.ID == authorizationAxis || a.ID == hygieneAxis)
		exploitable = exploitable || a.Exploitable
	}
	switch {
	case count[Pending] > 0:
		return ""
	case exploitable:
		return "F"
	case insecure || count[Fail] > 1:
		return "D"
	case count[Fail] == 1 || count[Partial] > 2:
		return "C"
	case count[Partial] > 0:
		return "B"
	}
	return "A"
}
