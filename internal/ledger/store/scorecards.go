package store

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Scorecard is the evidence about one commit, and what has been done with its grade.
type Scorecard struct {
	Address, Commit string
	Evidence        observation.Source
	Filing          policies.Filing
	ReadAt          time.Time
}

const scorecardColumns = "address, revision, evidence, filing, read_at"

func (s *Scorecard) fields() []any {
	return []any{&s.Address, &s.Commit, asJSON(&s.Evidence), asJSON(&s.Filing), instant{&s.ReadAt}}
}

// Scorecards returns those of one repository, or of all if address is "",
// the most recently read first.
func (r Reader) Scorecards(ctx context.Context, address string) ([]Scorecard, error) {
	const query = `SELECT ` + scorecardColumns + ` FROM scorecards WHERE $1 IN ('', address) ORDER BY read_at DESC, address, revision`
	return all[Scorecard](ctx, r, query, address)
}

// LockScorecards makes other changes to scorecards wait until this one commits.
func (tx *Tx) LockScorecards(ctx context.Context) error {
	_, err := tx.next(ctx, "scorecard")
	return err
}

// PutScorecard stores a scorecard, in place of any of the same commit.
func (tx *Tx) PutScorecard(ctx context.Context, s *Scorecard) error {
	return tx.put(ctx, "scorecards", "address, revision", scorecardColumns, s.fields())
}
