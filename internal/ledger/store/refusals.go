package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

// Refusal counts the times that guards with one token were refused one question.
type Refusal struct {
	permit.Question
	// Token is the token's name, and Hosts holds the names of the first few that asked.
	Token string
	Hosts []string
	// Audit is set if only guards that audit have asked, which start the server all the same.
	Audit           bool
	FirstAt, LastAt time.Time
	Times           int
	// LastDecision is the id of the latest decision from before it was last asked.
	LastDecision int64
	// Announced is set once it has had its alert, or needs none.
	Announced bool
}

const refusalColumns = "server, version, version_range, token, hosts, audit, first_at, last_at, times, " +
	"last_decision, announced"

func (r *Refusal) fields() []any {
	return []any{
		&r.Server, &r.Version, &r.Range, &r.Token, asJSON(&r.Hosts), &r.Audit, instant{&r.FirstAt}, instant{&r.LastAt},
		&r.Times, &r.LastDecision, &r.Announced,
	}
}

// id is a digest, since the names together can be longer than PostgreSQL indexes.
func (r *Refusal) id() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", r.Server, r.Version, r.Range, r.Token))
	return fmt.Sprintf("%x", sum[:16])
}

const selectRefusals = `SELECT ` + refusalColumns + ` FROM refusals `

// Refusal returns the record of a question and a token, or [ErrNotFound].
func (r Reader) Refusal(ctx context.Context, q permit.Question, token string) (Refusal, error) {
	wanted := Refusal{Question: q, Token: token}
	return one[Refusal](ctx, r, selectRefusals+`WHERE id = $1`, wanted.id())
}

// Refusals returns those of one server or, if server is "", of all. The oldest are first.
func (r Reader) Refusals(ctx context.Context, server string) ([]Refusal, error) {
	return all[Refusal](ctx, r, selectRefusals+`WHERE $1 IN ('', server) ORDER BY first_at, id`, server)
}

// UnannouncedServers returns those with a refusal that has had no alert yet.
func (r Reader) UnannouncedServers(ctx context.Context) ([]string, error) {
	return column[string](ctx, r, `SELECT DISTINCT server FROM refusals WHERE announced = FALSE ORDER BY 1`)
}

// CountRefusals counts the different questions that are on record for a token.
func (r Reader) CountRefusals(ctx context.Context, token string) (int, error) {
	return scalar[int](ctx, r, `SELECT count(*) FROM refusals WHERE token = $1`, token)
}

// PutRefusal stores a refusal, in place of any of the same question and token.
func (tx *Tx) PutRefusal(ctx context.Context, r *Refusal) error {
	return tx.put(ctx, "refusals", "id", refusalColumns+", id", append(r.fields(), r.id()))
}

// DropRefusal forgets a refusal, unless it has been counted again since it was read.
func (tx *Tx) DropRefusal(ctx context.Context, r *Refusal) error {
	_, err := tx.exec(ctx, `DELETE FROM refusals WHERE id = $1 AND times = $2`, r.id(), r.Times)
	return err
}

// LastDecision returns the newest decision's ID, or 0 if there is none.
func (r Reader) LastDecision(ctx context.Context) (int64, error) {
	return scalar[int64](ctx, r, `SELECT coalesce(max(id), 0) FROM decisions`)
}
