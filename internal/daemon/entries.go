package daemon

import (
	"context"
	"errors"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/prober"
)

// followEntry amends what the MCP registry offers by the word of the registry that
// holds the entry's package, which may have removed it or serve other bytes.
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
	if offer.Digests == nil || offer.Absent[offer.Version] != ledger.Unheard {
		return nil
	}
	found := func(version string, digests []string) {
		offer.Digests[version] = digests
		delete(offer.Absent, version)
	}
	latest := targets[offer.Version]
	probed, err := e.service.Releases(ctx, server)
	var own prober.Releases
	for _, s := range probed {
		named := targets[s.Version]
		if named.Server() != latest.Server() || named.Kind() == prober.KindOCI && named != latest {
			continue
		}
		if digests, known := own.Offered[named.Version()]; known {
			found(s.Version, digests)
			continue
		}
		now, err := e.service.Prober.ReleasesFor(ctx, prober.Request{Target: named, Untrusted: true})
		switch {
		case errors.Is(err, prober.ErrNotFound):
			offer.Absent[s.Version] = ledger.Missing
		case err != nil && s.Version == offer.Version && s.Integrity != "":
			return err
		case err != nil:
			return nil //nolint:nilerr // the latest release is still to be probed
		case now.Digest != "":
			found(s.Version, []string{now.Digest})
		default:
			own = now
			found(s.Version, now.Offered[now.Latest])
		}
	}
	return err
}
