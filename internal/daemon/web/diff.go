package web

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	changesShown = 200
	// sharedContext is how many unchanged characters stand on each side of an edit.
	sharedContext = 200
	// wordBudget is how long a page may spend comparing words. After it, texts
	// are shown whole.
	wordBudget = 2 * time.Second
)

type diffPage struct {
	*policies.Comparison
	Server           string
	From, To         int64
	Sides            [2]side
	Notable, Routine excerpt[change]
	// Unabridged leads to the same page with no text left out, if any was.
	Unabridged string
	Raised     excerpt[finding]
	Review     review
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

type change struct {
	policies.Change
	// Edits is the text word by word, and TwoSided is set if it has a before and an after.
	Edits    []phrase.Edit
	TwoSided bool
	// Whole is all of an item that came or went, where Edits has only its description.
	Whole string
}

// endIn reads one end of a diff. Digits alone are a point. Anything else is a
// version, which may start with @ and must if it is all digits.
func endIn(server, text string) trust.Ref {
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
	to := endIn(ref.Server, v.query.Get("to"))
	if !v.query.Has("to") {
		to = ref
	}
	pair, err := v.Service.Pair(v.r.Context(), endIn(ref.Server, v.query.Get("from")), to)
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
	p.Advice = v.adviceOn(ref.Server, pair.From, pair.To, pair.Step)
	p.Code, p.Packages = v.codeCard(p.Files), v.dependencyCard(p.Dependencies)
	p.SignIn = "/sign-in?next=" + url.QueryEscape(v.r.URL.RequestURI())
	p.addEarlier()
	p.addSides()
	p.addChanges(v)
	p.Raised = each(first(v, p.Findings, findingsShown, "findings"), v.finding)
	p.Picker = newPicker(history, option{p.From, p.Sides[0].Label}, option{p.To, p.Sides[1].Label})
	return show(v, http.StatusOK, "diff", phrase.Words(p.Verdict)+": "+phrase.Step(p.Comparison), p)
}

func (p *diffPage) addSides() {
	for i, s := range []policies.Side{p.Old, p.New} {
		point := []int64{p.From, p.To}[i]
		p.Sides[i] = side{s, s.Version, phrase.PointLink(p.Server, point)}
		if p.Old.Version == p.New.Version {
			p.Sides[i].Label = strings.TrimSpace(s.Version + " " + pointName(point))
		}
	}
}

// addEarlier keeps a harmless step from being the way to approve an earlier,
// harmful one unseen.
func (p *diffPage) addEarlier() {
	for _, f := range p.Review.Clears {
		if !slices.ContainsFunc(p.Findings, func(shown policies.Finding) bool { return shown.ID == f.ID }) {
			p.Earlier = append(p.Earlier, f)
		}
	}
}

func (p *diffPage) addChanges(v *visit) {
	deadline := time.Now().Add(wordBudget)
	spell := func(c policies.Change) change {
		before, after := phrase.Gist(c.Change)
		out := change{Change: c, TwoSided: before != "" && after != ""}
		if out.TwoSided && time.Now().Before(deadline) {
			out.Edits = phrase.WordDiff(before, after)
		} else {
			out.Edits = slices.DeleteFunc(
				[]phrase.Edit{{Text: before, Removed: true}, {Text: after, Added: true}},
				func(e phrase.Edit) bool { return e.Text == "" },
			)
		}
		if short := phrase.Elide(out.Edits, sharedContext); !v.everything() && !slices.Equal(short, out.Edits) {
			out.Edits, p.Unabridged = short, v.link("all", "1")
		}
		if c.Kind == diff.Added && after != phrase.Shown(c.After) {
			out.Whole = indented(c.After)
		} else if c.Kind == diff.Removed && before != phrase.Shown(c.Before) {
			out.Whole = indented(c.Before)
		}
		return out
	}
	notable, routine := phrase.Fold(phrase.Edits(p.Comparison))
	p.Notable = each(first(v, notable, changesShown, "changes"), spell)
	p.Routine = each(first(v, routine, changesShown, "routine"), spell)
}

// indented lays JSON out for reading. Deep nesting would multiply its size, so
// a large or deep value stays on one line.
func indented(value observation.Value) string {
	compact := value.String()
	var out bytes.Buffer
	if len(compact) > 64<<10 || depth(value) > 20 || json.Indent(&out, []byte(compact), "", " ") != nil {
		return compact
	}
	return out.String()
}

func depth(value observation.Value) int {
	deepest := 0
	for _, item := range value.Items {
		deepest = max(deepest, depth(item))
	}
	for _, member := range value.Members {
		deepest = max(deepest, depth(member.Value))
	}
	return deepest + 1
}
