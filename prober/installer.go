package prober

import (
	"context"
	"fmt"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// Installer says what installs a Python package. npm's are always weighed as npm does.
type Installer struct {
	// Pip is set for pip and pipx, and otherwise it is uv.
	Pip bool
	// Python is the one that it is asked to use, such as "3.12", or "".
	Python string
}

// ReleasesOnHost lists the releases of an npm or Python package, with those that an
// installer would shun on this host, given its Node or Python.
func (p *Prober) ReleasesOnHost(ctx context.Context, r Request, in Installer) (Releases, error) {
	var (
		list source.Releases
		err  error
	)
	switch t := r.Target; t.kind {
	case KindNPM:
		list, err = p.npmSource().ReleasesOnHost(ctx, t.name)
	case KindPyPI:
		list, err = p.pypiSource().ReleasesOnHost(ctx, t.name, in.Pip, in.Python)
	default:
		err = fmt.Errorf("no installer chooses the release of a target of kind %s", t.kind)
	}
	return Releases{All: list.All, Latest: list.Latest, Shunned: list.Shunned}, err
}
