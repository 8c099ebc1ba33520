package ledger

import (
	"context"
	"errors"

	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Texts returns a reader of the text that is kept of packages' files. Its errors are fit to show to anyone.
func (l *Ledger) Texts(ctx context.Context) observation.Texts {
	return func(digest string) (string, error) {
		text, err := l.store.Text(ctx, digest)
		if err != nil && !errors.Is(err, trust.ErrDamaged) {
			return "", errors.New("the store could not be read")
		}
		return text, err
	}
}
