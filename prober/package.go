package prober

import (
	"context"
	"fmt"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (p *Prober) observe(_ context.Context, r Request, _ *mask.Set, _ *observation.Observation) error {
	return fmt.Errorf("this build cannot probe a target of kind %s", r.Target.kind)
}

// Releases lists a package's releases, asking its registry and booting nothing.
func (p *Prober) Releases(_ context.Context, t Target) (Releases, error) {
	return Releases{}, fmt.Errorf("a target of kind %s has no list of releases", t.kind)
}
