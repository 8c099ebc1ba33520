package web

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor"
	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

// adviceCard is a model's advice, and the form that asks for what is missing of it.
type adviceCard struct {
	*advice.Advice
	Label   string
	Remarks []string
	Ask     *form
}

// adviceOn returns the card for a point or, if from is not 0, for a change. It is
// nil if there is no advisor. Loading a page never asks the model.
func (v *visit) adviceOn(server string, from, to int64, step policies.Step) *adviceCard {
	if v.Advisor == nil || len(step.New.Listings) == 0 {
		return nil
	}
	about := advisor.SubjectOf(step, v.texts(step.Old, step.New))
	card := &adviceCard{Advice: v.Advisor.Kept(v.r.Context(), about), Label: advice.Label}
	if card.Advice != nil {
		card.Remarks = card.Advice.Remarks()
	}
	if card.Advice == nil || card.Error != nil {
		named := url.Values{"id": {server}, "from": {strconv.FormatInt(from, 10)}, "point": {strconv.FormatInt(to, 10)}}
		card.Ask = advising().form(v, named)
	}
	return card
}

func advising() action {
	return action{
		path: "/advise", button: "Ask the model", role: tokens.RoleProbe,
		fields: []field{{Name: "id"}, {Name: "from"}, {Name: "point"}}, describe: releaseIn,
		run: func(v *visit, in url.Values) (string, error) {
			ref, err := refIn(in)
			if err != nil {
				return "", err
			}
			if v.Advisor == nil {
				return "", invalid("there is no model to ask: set advisor_url and advisor_model")
			}
			// The browser must get its answer. What has been read by then is kept for the next press.
			ctx, cancel := context.WithTimeout(v.r.Context(), 100*time.Second)
			defer cancel()
			from := parseDiffEnd(ref.Server, in.Get("from"))
			pair, err := v.Service.Pair(ctx, trust.Ref{Server: ref.Server, Point: cmp.Or(from.Point, ref.Point)}, ref)
			if err != nil {
				return "", err
			}
			next := phrase.DiffLink(ref.Server, pair.From, pair.To)
			if from.Point == 0 {
				next, pair.Old = phrase.PointLink(ref.Server, pair.To), nil
			}
			about := advisor.SubjectOf(pair.Step, v.texts(pair.Old, pair.New))
			if failure := v.Advisor.Advise(ctx, about).Error; failure != nil {
				return "", invalid("the advice is incomplete: " + *failure)
			}
			return next + "#advice", nil
		},
	}
}
