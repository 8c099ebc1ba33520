package guard

import (
	"context"
	"fmt"

	"github.com/mcpsonde/mcpsonde/internal/client/lockfile"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
)

// Lock is the authority of the lock file at a path.
type Lock string

// Ask implements [Authority].
func (l Lock) Ask(_ context.Context, q permit.Question) (permit.Answer, error) {
	file, err := lockfile.Read(string(l))
	if err != nil {
		return permit.Answer{}, fmt.Errorf("the lock file could not be read: %w", err)
	}
	return file.Answer(q), nil
}

// Current implements [Authority].
func (l Lock) Current(ctx context.Context, q permit.Question) (permit.Answer, error) {
	return l.Ask(ctx, q)
}

// Recheck implements [Authority]. Only taking the server out of the file stops it: locking
// another release does not.
func (l Lock) Recheck(ctx context.Context, s permit.Session) (permit.Update, error) {
	a, err := l.Ask(ctx, permit.Question{Server: s.Server})
	if err != nil {
		return permit.Update{}, err
	}
	return permit.Update{Server: s.Server, Stop: a.Unknown, Code: a.Code, Message: a.Message}, nil
}

// Remedy implements [Authority].
func (l Lock) Remedy(_ context.Context, _ permit.Question, a permit.Answer, target prober.Target) string {
	if a.Code == permit.CodeNoTree {
		return fmt.Sprintf("Lock it again with `mcpsonde lock --file %s`, and have the file reviewed.", l)
	}
	return fmt.Sprintf("Add it with `mcpsonde lock --file %s %s`, and have the file reviewed.", l, target)
}

// OpenOutbox implements [Authority]. A file has nobody to tell.
func (Lock) OpenOutbox() *Outbox { return nil }
