package daemon

import (
	"context"
	"errors"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/prober"
)

// earlierLimit is how long a poll waits for the packages that only an entry's
// other releases name, so that their outage does not hold up the watched one.
const earlierLimit = roundLimit / 8

// followEntry amends what the MCP registry offers by the word of the registries that
// hold the entry's packages, which may have removed one or serve other bytes.
// targets holds what each release of the entry names.
func (e *engine) followEntry(
	ctx context.Context,
	server string,
	targets map[string]prober.Target,
	offer *ledger.Offer,
) error {
	offer.Absent = map[string]ledger.Absence{}
	for version, named := range targets {
		if kind := named.Kind(); kind == prober.KindNPM || kind == prober.KindPyPI || kind == prober.KindOCI {
			offer.Absent[version] = ledger.Unheard
		}
	}
	if offer.Digests == nil || len(offer.Absent) == 0 {
		return nil
	}
	probed, err := e.store.Standings(ctx, server)
	briefly, cancel := context.WithTimeout(ctx, earlierLimit)
	defer cancel()
	latest, asked := targets[offer.Version], listings{}
	for _, s := range probed {
		named, asking := targets[s.Version], briefly
		// Each tag of an image costs a request, so only the watched one is followed.
		if offer.Absent[s.Version] != ledger.Unheard || named.Kind() == prober.KindOCI && named != latest {
			continue
		}
		if named.Server() == latest.Server() {
			asking = ctx
		}
		switch digests, err := asked.digests(asking, e.service.Prober, named); {
		case err == nil:
			offer.Digests[s.Version] = digests
			delete(offer.Absent, s.Version)
		case errors.Is(err, prober.ErrNotFound):
			offer.Absent[s.Version] = ledger.Missing
		case s.Version == offer.Version && s.Integrity != "": // otherwise it is still to be probed
			return err
		}
	}
	return err
}

// listings holds what the registry of each package has said in one poll.
type listings map[string]listing

type listing struct {
	offered map[string][]string
	outage  error
}

// digests returns those of the files that are served for a release of a package.
func (l listings) digests(ctx context.Context, p *prober.Prober, named prober.Target) ([]string, error) {
	said := l[named.Server()]
	if digests, known := said.offered[named.Version()]; known {
		return digests, nil
	}
	if said.outage != nil {
		return nil, said.outage
	}
	now, err := p.ReleasesFor(ctx, prober.Request{Target: named, Untrusted: true})
	switch {
	case errors.Is(err, prober.ErrNotFound):
		return nil, err
	case err != nil:
		l[named.Server()] = listing{offered: said.offered, outage: err}
		return nil, err
	case now.Digest != "":
		return []string{now.Digest}, nil
	}
	l[named.Server()] = listing{offered: now.Offered}
	return now.Offered[now.Latest], nil
}
