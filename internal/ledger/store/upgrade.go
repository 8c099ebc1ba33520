package store

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// Formats before 7 kept no facts. SQL cannot work them out, so the ledger does, one
// server at a time, whether the rows came by a migration or an import.

// firstFormatWithFacts is also the first whose cached standings can be used.
const firstFormatWithFacts = 7

// Stage says how far a server has been upgraded.
type Stage int64

// The stages.
const (
	StageOld    Stage = iota
	StageFacts        // its own rows have been turned into facts
	StageLinked       // so have those that bear on other servers
	StageDone         // its decisions name findings by today's ids
)

// AtStage returns the servers that have got just so far.
func (r Reader) AtStage(ctx context.Context, stage Stage) ([]string, error) {
	return column[string](ctx, r, `SELECT id FROM servers WHERE upgrade_stage = $1 ORDER BY id`, stage)
}

// Advance moves a server on from a stage, and reports whether it was still there.
func (tx *Tx) Advance(ctx context.Context, id string, from Stage) (bool, error) {
	n, err := tx.exec(ctx, `UPDATE servers SET upgrade_stage = $3, policy = '' WHERE id = $1 AND upgrade_stage = $2`,
		id, from, from+1)
	return n > 0, err
}

// OldNotes is what formats 4 to 6 kept of a registry's answer.
type OldNotes struct {
	Latest  string    `json:"latest"`
	AskedAt time.Time `json:"asked_at"`
	Notices map[string]struct {
		Withdrawn, Replaced bool
		At                  time.Time
		Cause               string
		Failures            int
	} `json:"notices"`
	Named map[string]trust.Ref `json:"named"`
}

func (n *OldNotes) fields() []any { return []any{asJSON(n)} }

// OldNotes returns a server's notes as an older release wrote them.
func (r Reader) OldNotes(ctx context.Context, id string) (OldNotes, error) {
	return one[OldNotes](ctx, r, `SELECT notes FROM servers WHERE id = $1`, id)
}

// LimitEnds brings the end of a server's waivers back to a time, if it lies beyond.
func (tx *Tx) LimitEnds(ctx context.Context, id string, latest time.Time) error {
	_, err := tx.exec(ctx, `UPDATE decisions SET ends_at = $2 WHERE server = $1 AND ends_at > $2`, id, at(latest))
	return err
}

// PutAccepts stores the findings that an old decision accepts.
func (tx *Tx) PutAccepts(ctx context.Context, d *trust.Decision) error {
	_, err := tx.exec(ctx, `UPDATE decisions SET accepts = $2 WHERE id = $1`, d.ID, asJSON(&d.Accepts))
	return err
}

// Rename gives a server another id. If that is in use, the two histories become one: the
// points that move are numbered after the others, and merged is set.
func (tx *Tx) Rename(ctx context.Context, from, to string) (merged bool, err error) {
	last, err := scalar[int64](ctx, tx.Reader, `SELECT coalesce(max(seq), 0) FROM points WHERE server = $1`, to)
	if err != nil {
		return false, err
	}
	const kept = "touched, version, ecosystem, published_at, integrity, tree, recipe, deep, complete, digest, " +
		"manifest_digest, first_seen, last_seen, probes, doubted"
	const unless = ` AND NOT EXISTS (SELECT 1 FROM `
	for _, step := range []struct {
		statement string
		args      []any
	}{
		{`INSERT INTO servers (id, changed_at, notes, hidden, upgrade_stage)
			SELECT $2, changed_at, notes, hidden, upgrade_stage FROM servers WHERE id = $1 ON CONFLICT DO NOTHING`, []any{from, to}},
		{`INSERT INTO points (server, seq, judgement, ` + kept + `)
			SELECT $2, seq + $3, '{}', ` + kept + ` FROM points WHERE server = $1`, []any{from, to, last}},
		{`UPDATE parts SET server = $2, seq = seq + $3 WHERE server = $1`, []any{from, to, last}},
		{`UPDATE decisions SET server = $2, seq = CASE WHEN seq = 0 THEN 0 ELSE seq + $3 END WHERE server = $1`, []any{from, to, last}},
		{`UPDATE events SET server = $2 WHERE server = $1`, []any{from, to}},
		{`UPDATE watches SET server = $2 WHERE server = $1`, []any{from, to}},
		{`UPDATE jobs SET server = $2 WHERE server = $1`, []any{from, to}},
		{`UPDATE uses SET server = $2 WHERE server = $1` + unless + `uses u WHERE u.server = $2 AND u.version = uses.version)`, []any{from, to}},
		{`UPDATE reports SET server = $2 WHERE server = $1` + unless + `reports r WHERE r.server = $2 AND r.digest = reports.digest)`, []any{from, to}},
		{`DELETE FROM uses WHERE server = $1`, []any{from}},
		{`DELETE FROM reports WHERE server = $1`, []any{from}},
		{`DELETE FROM points WHERE server = $1`, []any{from}},
		{`DELETE FROM servers WHERE id = $1`, []any{from}},
	} {
		if _, err := tx.exec(ctx, step.statement, step.args...); err != nil {
			return false, err
		}
	}
	return last > 0, nil
}
