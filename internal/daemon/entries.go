package daemon

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
)

// otherReleasesTimeout is how long a poll waits for the packages that only an entry's
// other releases name, so that their outage does not hold up the watched one.
const otherReleasesTimeout = roundTimeout / 8

// followEntry asks the registries that hold an entry's packages, which may have removed one or
// serve other bytes. targets holds what each release of the entry names, and watched is the
// one that must be heard of. It returns, by the entry's version, the releases that are to be had.
func (e *engine) followEntry(
	ctx context.Context,
	server, watched string,
	targets map[string]prober.Target,
) (map[string]trust.Ref, error) {
	if len(targets) == 0 {
		return nil, nil
	}
	probed, err := e.service.Standings(ctx, server)
	if err != nil {
		return nil, err
	}
	shortCtx, cancel := context.WithTimeout(ctx, otherReleasesTimeout)
	defer cancel()
	names, asked := map[string]trust.Ref{}, packagePolls{}
	for _, s := range probed {
		named := targets[s.Version]
		// Each tag of an image costs a request, so only the watched one is followed.
		isImage := named.Kind() == prober.KindOCI && named == targets[watched]
		if named.Kind() != prober.KindNPM && named.Kind() != prober.KindPyPI && !isImage {
			continue
		}
		askCtx := shortCtx
		if named.Server() == targets[watched].Server() {
			askCtx = ctx
		}
		var known string
		if s.Package != nil && s.Package.Server == named.Server() {
			known = s.Package.Version
		}
		version, err := asked.poll(askCtx, e, named, known)
		if err == nil {
			names[s.Version] = trust.Ref{Server: named.Server(), Version: version}
		} else if !errors.Is(err, prober.ErrNotFound) && s.Version == watched && s.Integrity != "" {
			return nil, err // otherwise it is still to be probed
		}
	}
	return names, nil
}

// packagePolls holds what the registry of each package has said in one round.
type packagePolls map[string]packagePoll

type packagePoll struct {
	offered map[string][]string
	outage  error
}

// poll tells the ledger what a package's registry says of the release that a target names, and
// returns its version. known is the one that it was last seen to name, or "".
func (p packagePolls) poll(ctx context.Context, e *engine, target prober.Target, known string) (string, error) {
	said := p[target.Server()]
	if _, listed := said.offered[target.Version()]; listed && target.Kind() != prober.KindOCI {
		return target.Version(), nil
	}
	if said.outage != nil {
		return "", said.outage
	}
	asked := time.Now()
	releases, err := e.service.Prober.ReleasesFor(ctx, prober.Request{Target: target, Untrusted: true})
	if err != nil && !errors.Is(err, prober.ErrNotFound) {
		p[target.Server()] = packagePoll{offered: said.offered, outage: err}
		return "", err
	}
	p[target.Server()] = packagePoll{offered: releases.Offered}
	offer := offerOf(cmp.Or(known, target.Version()), releases, err, asked)
	if _, noteErr := e.service.Offered(ctx, target.Server(), offer); noteErr != nil {
		return "", noteErr
	}
	return offer.Version, err
}
