package ledger

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (l *Ledger) scorecard(source *observation.Source, filing *policies.Filing) *policies.Scorecard {
	c := policies.Case{Observation: &observation.Observation{Source: source}, Record: policies.Record{Filing: filing}}
	return l.Policy.Views(c, policies.ScorecardView).Scorecard
}

// findScorecard returns the latest whose commit starts as given.
func findScorecard(ctx context.Context, r store.Reader, address, commit string) (store.Scorecard, error) {
	cards, err := r.Scorecards(ctx, address)
	if err != nil {
		return store.Scorecard{}, err
	}
	if i := slices.IndexFunc(cards, func(c store.Scorecard) bool { return strings.HasPrefix(c.Commit, commit) }); i >= 0 {
		return cards[i], nil
	}
	return store.Scorecard{}, trust.Refuse(
		trust.Unknown,
		"no scorecard of %s has been drafted; `mcpsonde scorecard ls` lists them",
		trust.Ref{Server: address, Version: commit},
	)
}

// DraftScorecard grades retrieved source and, if it is of a commit, files the
// draft. Drafting again does not restart the response window, and leaves the
// evidence of a published scorecard as it was.
func (l *Ledger) DraftScorecard(ctx context.Context, source *observation.Source) (*policies.Scorecard, error) {
	r := source.Repository
	if r.Commit == "" {
		return l.scorecard(source, nil), nil
	}
	var card store.Scorecard
	err := l.store.Update(ctx, func(tx *store.Tx) (err error) {
		if err := tx.LockScorecards(ctx); err != nil {
			return err
		}
		card, err = findScorecard(ctx, tx.Reader, r.Address, r.Commit)
		if trust.Is(err, trust.Unknown) {
			card = store.Scorecard{
				Address: r.Address,
				Commit:  r.Commit,
				Filing:  policies.Filing{DraftedAt: l.Now().UTC().Truncate(time.Second)},
			}
		} else if err != nil || card.Filing.Publication != nil {
			return err
		}
		card.Evidence, card.ReadAt = *source, l.Now()
		return tx.PutScorecard(ctx, &card)
	})
	return l.scorecard(&card.Evidence, &card.Filing), err
}

// Scorecards grades every filed commit afresh, the most recently read first.
func (l *Ledger) Scorecards(ctx context.Context) ([]*policies.Scorecard, error) {
	stored, err := l.store.Scorecards(ctx, "")
	cards := make([]*policies.Scorecard, len(stored))
	for i := range stored {
		cards[i] = l.scorecard(&stored[i].Evidence, &stored[i].Filing)
	}
	return cards, err
}

// ScorecardStep is something that is put on record about a drafted scorecard.
type ScorecardStep string

// The steps.
const (
	Respond  ScorecardStep = "respond"  // the maintainer's answer
	Disclose ScorecardStep = "disclose" // the maintainer was told of an exploitable finding
	Publish  ScorecardStep = "publish"
)

// AdvanceScorecard records a step on the latest draft whose commit starts as given.
func (l *Ledger) AdvanceScorecard(
	ctx context.Context,
	address, commit string,
	step ScorecardStep,
	sig trust.Signature,
) (*policies.Scorecard, error) {
	if err := sig.Validate(); err != nil {
		return nil, err
	}
	said := &policies.Statement{By: sig.By, Text: sig.Reason, At: l.Now().UTC().Truncate(time.Second)}
	var card store.Scorecard
	err := l.store.Update(ctx, func(tx *store.Tx) (err error) {
		if err := tx.LockScorecards(ctx); err != nil {
			return err
		}
		if card, err = findScorecard(ctx, tx.Reader, address, commit); err != nil {
			return err
		}
		now := l.scorecard(&card.Evidence, &card.Filing)
		switch {
		case step == Respond:
			card.Filing.Response = said
		case step == Disclose:
			card.Filing.Disclosure = said
		case now.Status == policies.PrivateScorecard:
			return trust.Refuse(trust.Invalid,
				"it has an exploitable finding: tell the maintainer, then record that with `mcpsonde scorecard disclose`")
		case said.At.Before(now.RespondBy):
			return trust.Refuse(trust.Invalid, "it is a draft until its response window ends, at %s",
				now.RespondBy.Format(time.RFC3339))
		case card.Filing.Publication == nil:
			card.Filing.Publication = said
		}
		return tx.PutScorecard(ctx, &card)
	})
	return l.scorecard(&card.Evidence, &card.Filing), err
}
