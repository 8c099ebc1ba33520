package clientconfig

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Pick returns the release within Range that an installer would take, or "". Of those that
// it shuns least, that is the newest, unless the registry's latest fits and is not shunned.
func (s Server) Pick(releases prober.Releases) string {
	python := s.Request.Target.Kind() == prober.KindPyPI
	q := permit.Question{Server: s.Request.Target.Server(), Range: s.Range}
	unwantedPrerelease := s.Range != "" && python && observation.Prerelease(observation.PyPI, releases.Latest)
	if releases.Shunned[releases.Latest] == 0 && q.Admits(releases.Latest, "") && !unwantedPrerelease {
		return releases.Latest
	}
	if !python {
		q.Range = cmp.Or(q.Range, "*") // which admits no prerelease
	}
	best := ""
	for _, r := range slices.Backward(releases.All) {
		if best != "" && releases.Shunned[r.Version] >= releases.Shunned[best] {
			continue
		}
		if q.Admits(r.Version, "") && (!python || !observation.Prerelease(observation.PyPI, r.Version)) {
			best = r.Version
		}
	}
	return best
}

// InRange returns an entry's target at the version that its range comes to, whatever the host.
func (s Server) InRange(ctx context.Context, p *prober.Prober) (prober.Target, error) {
	if s.Range == "" {
		return s.Request.Target, nil
	}
	releases, err := p.ReleasesFor(ctx, s.Request)
	if err != nil {
		return s.Request.Target, err
	}
	return s.picked(releases)
}

// OnThisHost returns an entry's target at the version that its launcher would install here.
// That is an older one if the latest asks for another Node or Python, and then say is told.
func (s Server) OnThisHost(ctx context.Context, p *prober.Prober, say func(string)) (prober.Target, error) {
	// The installer may be that of a wrapper, which starts something else.
	if kind := s.Request.Target.Kind(); s.installer == nil || kind != prober.KindNPM && kind != prober.KindPyPI {
		return s.InRange(ctx, p)
	}
	releases, err := p.ReleasesOnHost(ctx, s.Request, *s.installer)
	if err != nil {
		return s.Request.Target, err
	}
	version := s.Pick(releases)
	if s.Range == "" && (version == "" || version == releases.Latest) {
		return s.Request.Target, nil
	}
	if s.Range == "" {
		say(fmt.Sprintf("%s would start %s here, since %s is deprecated or is not for this Node or Python",
			s.Name, version, releases.Latest))
	}
	return s.picked(releases)
}

func (s Server) picked(releases prober.Releases) (prober.Target, error) {
	version := s.Pick(releases)
	if version == "" {
		return s.Request.Target, fmt.Errorf("no release matches %q: %w", s.Range, prober.ErrNotFound)
	}
	return s.Request.Target.WithVersion(version), nil
}
