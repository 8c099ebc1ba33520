package store

import (
	"context"
	"time"
)

// DecisionKind says what an operator decided.
type DecisionKind string

// The kinds of decision, and what the subject of each is.
const (
	Approval DecisionKind = "approval" // the digest of the evidence
	Waiver   DecisionKind = "waiver"   // a finding's id
	Denial   DecisionKind = "denial"   // the server's id, with the version if it is of one release

	Review        DecisionKind = "review"        // "worked" or "failed"
	Retraction    DecisionKind = "retraction"    // an outside source's name
	Reinstatement DecisionKind = "reinstatement" // likewise
)

// Decision is something that an operator put on record. None is ever removed.
type Decision struct {
	ID      int64        `json:"id"`
	Server  string       `json:"server"`
	Kind    DecisionKind `json:"kind"`
	Subject string       `json:"subject"`
	// Version and Point are the evidence that the operator had before them.
	Version string    `json:"version"`
	Point   int64     `json:"point"`
	By      string    `json:"by"`
	Reason  string    `json:"reason"`
	At      time.Time `json:"at"`
	Until   time.Time `json:"until,omitzero"`
	// About is a waived finding in words, which may quote the server.
	About string `json:"about,omitempty"`
	// Accepts holds the ids of the findings that an approver had before them and
	// that still counted. An approval from before these were kept has nil until it is judged again.
	Accepts []string `json:"accepts,omitempty"`
	// Revoked is set once the decision has been undone.
	Revoked *Revocation `json:"revoked,omitempty"`
}

// OfDefinition holds for the approval of one definition that a guard reported. It
// has no point, and its subject is the definition's digest.
func (d Decision) OfDefinition() bool { return d.Kind == Approval && d.Point == 0 }

// Revocation says who undid a decision, and why.
type Revocation struct {
	By     string    `json:"by"`
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
}

const decisionColumns = "id, server, kind, subject, version, seq, author, reason, made_at, ends_at, about, accepts, revoked"

func (d *Decision) fields() []any {
	return []any{
		&d.ID, &d.Server, &d.Kind, &d.Subject, &d.Version, &d.Point, &d.By, &d.Reason, instant{&d.At}, instant{&d.Until},
		asJSON(&d.About), asJSON(&d.Accepts), asJSON(&d.Revoked),
	}
}

// AddDecision stores a decision and sets its ID.
func (tx *Tx) AddDecision(ctx context.Context, d *Decision) (err error) {
	if d.ID, err = tx.next(ctx, "decision"); err == nil {
		_, err = tx.exec(ctx, insert("decisions", decisionColumns), d.fields()...)
	}
	return err
}

// AmendDecision stores what a decision accepts, and whether it has been undone.
func (tx *Tx) AmendDecision(ctx context.Context, d *Decision) error {
	_, err := tx.exec(ctx, `UPDATE decisions SET revoked = $2, accepts = $3 WHERE id = $1`,
		d.ID, asJSON(&d.Revoked), asJSON(&d.Accepts))
	return err
}

// Decision returns a decision, or [ErrNotFound].
func (r Reader) Decision(ctx context.Context, id int64) (Decision, error) {
	return one[Decision](ctx, r, `SELECT `+decisionColumns+` FROM decisions WHERE id = $1`, id)
}

// Decisions returns a server's decisions, oldest first.
func (r Reader) Decisions(ctx context.Context, server string) ([]Decision, error) {
	return all[Decision](ctx, r, `SELECT `+decisionColumns+` FROM decisions WHERE server = $1 ORDER BY id`, server)
}

// DecisionsAfter returns up to limit decisions whose ID is above after, about one
// server or, if server is "", about any. With no kind, they are the approvals,
// waivers and denials. A denial in force is also about each id that it reaches.
func (r Reader) DecisionsAfter(
	ctx context.Context,
	kind DecisionKind,
	server string,
	after int64,
	limit int,
) ([]Decision, error) {
	return all[Decision](ctx, r, `SELECT `+decisionColumns+` FROM decisions
		WHERE (kind = $1 OR $1 = '' AND kind IN ('approval', 'waiver', 'denial')) AND id > $3
		AND ($2 IN ('', server) OR id IN (SELECT b.decision FROM bans b WHERE b.server = $2 OR EXISTS (
			SELECT 1 FROM standings t WHERE t.server = $2 AND b.server = t.target AND b.version IN ('', t.target_version))))
		ORDER BY id LIMIT $4`, kind, server, after, limit)
}

// Ban is a denial in force, under one of the ids that it reaches.
type Ban struct {
	Server string
	// Version is "" for every release.
	Version  string
	Decision int64
}

func (b *Ban) fields() []any { return []any{&b.Server, &b.Version, &b.Decision} }

// PutBans replaces the bans that come from one server's denials.
func (tx *Tx) PutBans(ctx context.Context, server string, bans []Ban) error {
	_, err := tx.exec(ctx, `DELETE FROM bans WHERE decision IN (SELECT id FROM decisions WHERE server = $1)`, server)
	for _, ban := range bans {
		if err == nil {
			_, err = tx.exec(ctx, insert("bans", "server, version, decision")+" ON CONFLICT DO NOTHING", ban.fields()...)
		}
	}
	return err
}

// Bans returns every ban, by server.
func (r Reader) Bans(ctx context.Context) ([]Ban, error) {
	return all[Ban](ctx, r, `SELECT server, version, decision FROM bans ORDER BY server, version, decision`)
}

// DenialOf returns the first denial that reaches a release, or 0. If it is not
// known what the release resolves to, its server's other releases speak for it.
func (r Reader) DenialOf(ctx context.Context, server, version string, target Target) (int64, error) {
	return scalar[int64](ctx, r, `SELECT coalesce(min(decision), 0) FROM bans
		WHERE server = $1 AND version IN ('', $2) OR server = $3 AND version IN ('', $4)
		OR $3 = '' AND version = '' AND server IN (SELECT target FROM standings WHERE server = $1)`,
		server, version, target.Server, target.Version)
}
