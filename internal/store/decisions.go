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
}

const decisionColumns = "id, server, kind, subject, version, seq, author, reason, made_at, ends_at"

func (d *Decision) fields() []any {
	return []any{&d.ID, &d.Server, &d.Kind, &d.Subject, &d.Version, &d.Point, &d.By, &d.Reason, instant{&d.At}, instant{&d.Until}}
}

// AddDecision stores a decision and sets its ID.
func (tx *Tx) AddDecision(ctx context.Context, d *Decision) (err error) {
	if d.ID, err = tx.next(ctx, "decision"); err == nil {
		_, err = tx.exec(ctx, insert("decisions", decisionColumns), d.fields()...)
	}
	return err
}

// Decisions returns a server's decisions, oldest first.
func (r Reader) Decisions(ctx context.Context, server string) ([]Decision, error) {
	return all[Decision](ctx, r, `SELECT `+decisionColumns+` FROM decisions WHERE server = $1 ORDER BY id`, server)
}

// DecisionsAfter returns up to limit decisions of a kind whose ID is above
// after, about one server or, if server is "", about any.
func (r Reader) DecisionsAfter(ctx context.Context, kind DecisionKind, server string, after int64, limit int) ([]Decision, error) {
	return all[Decision](ctx, r, `SELECT `+decisionColumns+` FROM decisions WHERE kind = $1 AND $2 IN ('', server) AND id > $3 ORDER BY id LIMIT $4`, kind, server, after, limit)
}
