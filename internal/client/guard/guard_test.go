package guard

import (
	"context"
	"slices"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

// listener is an authority that notes the size of each report.
type listener struct {
	Lock
	sizes []int
}

func (l *listener) Report(_ context.Context, r permit.Report) error {
	l.sizes = append(l.sizes, len(r.Withheld))
	return nil
}

func TestAllThatAPageWithholdsIsReported(t *testing.T) {
	var l listener
	(&Guard{Authority: &l}).report(permit.Answer{}, make([]policies.Objection, 120))
	if !slices.Equal(l.sizes, []int{50, 50, 20}) {
		t.Errorf("the reports hold %v definitions", l.sizes)
	}
}
