package store

import (
	"context"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

const decisionColumns = "id, server, kind, subject, version, seq, author, reason, made_at, ends_at, about, accepts, revoked"

type decisionRow trust.Decision

func (d *decisionRow) fields() []any {
	return []any{
		&d.ID, &d.Server, &d.Kind, &d.Subject, &d.Version, &d.Point, &d.By, &d.Reason, instant{&d.At}, instant{&d.Until},
		asJSON(&d.About), asJSON(&d.Accepts), asJSON(&d.Revoked),
	}
}

func (r Reader) decisions(ctx context.Context, condition string, args ...any) ([]trust.Decision, error) {
	rows, err := all[decisionRow](ctx, r, `SELECT `+decisionColumns+` FROM decisions WHERE `+condition, args...)
	return convert(rows, func(d decisionRow) trust.Decision { return trust.Decision(d) }), err
}

// AddDecision stores a decision and sets its ID. It adds the server if that is new.
func (tx *Tx) AddDecision(ctx context.Context, d *trust.Decision) (err error) {
	if err := tx.AddServer(ctx, d.Server); err != nil {
		return err
	}
	if d.ID, err = tx.next(ctx, "decision"); err != nil {
		return err
	}
	_, err = tx.exec(ctx, insert("decisions", decisionColumns), (*decisionRow)(d).fields()...)
	return err
}

// Revoke stores that a decision has been undone.
func (tx *Tx) Revoke(ctx context.Context, d *trust.Decision) error {
	_, err := tx.exec(ctx, `UPDATE decisions SET revoked = $2 WHERE id = $1`, d.ID, asJSON(&d.Revoked))
	return err
}

// Decision returns a decision, or [ErrNotFound].
func (r Reader) Decision(ctx context.Context, id int64) (trust.Decision, error) {
	d, err := one[decisionRow](ctx, r, `SELECT `+decisionColumns+` FROM decisions WHERE id = $1`, id)
	return trust.Decision(d), err
}

// DecisionsAfter returns up to limit decisions of a kind whose ID is above after. With no
// kind, they are those that can be revoked.
func (r Reader) DecisionsAfter(
	ctx context.Context,
	kind trust.DecisionKind,
	after int64,
	limit int,
) ([]trust.Decision, error) {
	return r.decisions(ctx, `(kind = $1 OR $1 = '' AND kind NOT IN ('review', 'retraction', 'reinstatement'))
		AND id > $2 ORDER BY id LIMIT $3`, kind, after, limit)
}

// DeniedServers returns those that a denial in force was made on.
func (r Reader) DeniedServers(ctx context.Context) ([]string, error) {
	return column[string](ctx, r, `SELECT DISTINCT server FROM decisions WHERE kind = 'denial' AND revoked = 'null'`)
}
