package prober

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// dateDependencies notes when the youngest of a tree's dependencies was published, if the
// registry dates them all. An installer's own questions bring no dates, so this asks again.
func (p *Prober) dateDependencies(ctx context.Context, r Request, o *observation.Observation) error {
	registry, lists := p.source(r).(source.Lister)
	published := o.Package != nil && !o.Package.Local
	if !p.options.DateDependencies || !lists || !published {
		return nil
	}
	// A package with no digest came within another's tarball, and is as old as that.
	pins := slices.DeleteFunc(slices.Clone(o.Package.Tree), func(pin observation.Pin) bool {
		return pin.Own || len(pin.Digests) == 0
	})
	dates := make([]time.Time, len(pins))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, pin := range pins {
		group.Go(func() (err error) {
			dates[i], err = p.publicationOf(ctx, registry, o.Package.Registry, pin)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if len(dates) > 0 && !slices.ContainsFunc(dates, time.Time.IsZero) {
		o.Package.DependenciesPublishedAt = slices.MaxFunc(dates, time.Time.Compare)
	}
	return nil
}

// publicationOf returns zero if the registry does not say.
func (p *Prober) publicationOf(
	ctx context.Context, registry source.Lister, address string, pin observation.Pin,
) (time.Time, error) {
	var published time.Time
	key := cache.Key(append([]string{"published", address, pin.Name, pin.Version}, pin.Digests...)...)
	if p.cache.Notes().Load(key, &published) {
		return published, nil
	}
	releases, err := registry.Releases(ctx, pin.Name, pin.Version)
	if errors.Is(err, ErrNotFound) {
		return time.Time{}, nil
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("asking when %s was published: %w", pin.Name, err)
	}
	for _, release := range releases.All {
		if release.Version == releases.Latest {
			published = release.PublishedAt
		}
	}
	_ = p.cache.Notes().Save(key, published) // it only saves time
	return published, nil
}
