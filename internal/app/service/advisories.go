package service

import (
	"context"
	"errors"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// treesAtOnce bounds the memory of asking OSV again. Trees share most of their packages,
// so asking about many together takes few requests.
const treesAtOnce = 500

// question groups the trees that can share one request to OSV.
type question struct {
	ecosystem observation.Ecosystem
	private   bool
}

// AskOSVAgain asks about the trees for which a new answer from OSV matters, and boots nothing. With
// onlyUnanswered, those are the ones that OSV failed at their last probe.
func (s *Service) AskOSVAgain(ctx context.Context, onlyUnanswered bool) error {
	standings, err := s.StandingsToCheck(ctx, onlyUnanswered)
	failed := []error{err}
	for some := range slices.Chunk(standings, treesAtOnce) {
		groups := map[question][]ledger.Tree{}
		for _, standing := range some {
			tree, err := s.TreeOf(ctx, standing)
			if err != nil {
				failed = append(failed, err)
			} else if len(tree.Releases) > 0 {
				q := question{tree.Package.Ecosystem, tree.Package.HasPrivateNames()}
				groups[q] = append(groups[q], tree)
			}
		}
		for q, trees := range groups {
			failed = append(failed, s.askAboutTrees(ctx, q, trees))
		}
	}
	return errors.Join(failed...)
}

func (s *Service) askAboutTrees(ctx context.Context, q question, trees []ledger.Tree) error {
	var releases []observation.Component
	for _, tree := range trees {
		releases = append(releases, tree.Releases...)
	}
	answer, err := s.ask(ctx, q, releases)
	if answer == nil {
		return err
	}
	byRelease := map[observation.Component][]observation.Advisory{}
	for _, a := range answer.Found {
		release := a.About(q.ecosystem)
		byRelease[release] = append(byRelease[release], a)
	}
	// Malware comes first, so that no guard falls back from one release of it to another.
	failed := []error{err, s.askAboutOtherReleases(ctx, q, answer)}
	if answer.Partial {
		return errors.Join(append(failed, s.NoteMalware(ctx, q.ecosystem, distinctReleases(releases), answer))...)
	}
	for _, tree := range trees {
		own := observation.Advisories{At: answer.At}
		for _, release := range distinctReleases(tree.Releases) {
			own.Found = append(own.Found, byRelease[release]...)
		}
		failed = append(failed, s.Advised(ctx, tree, own))
	}
	return errors.Join(failed...)
}

// ask returns nil if OSV was not asked or did not answer.
func (s *Service) ask(
	ctx context.Context,
	q question,
	releases []observation.Component,
) (*observation.Advisories, error) {
	return s.Prober.Advisories(ctx, prober.AdvisoryQuery{
		Ecosystem: q.ecosystem, PrivateRegistry: q.private, Releases: distinctReleases(releases),
	})
}

// distinctReleases returns each release once, in order.
func distinctReleases(releases []observation.Component) []observation.Component {
	var distinct []observation.Component
	seen := map[observation.Component]bool{}
	for _, release := range releases {
		if !seen[release] {
			seen[release] = true
			distinct = append(distinct, release)
		}
	}
	return distinct
}

// askAboutOtherReleases asks about every release in use of each package that an answer calls
// malware. A record often covers them all.
func (s *Service) askAboutOtherReleases(ctx context.Context, q question, answer *observation.Advisories) error {
	var malware, others []observation.Component
	for _, a := range answer.Found {
		if a.Malware {
			malware = append(malware, a.About(q.ecosystem))
		}
	}
	for _, release := range distinctReleases(malware) {
		versions, err := s.OtherReleases(ctx, prober.PackageServer(release.Ecosystem, release.Name))
		if err != nil {
			return err
		}
		for _, version := range versions {
			other := release
			other.Version = version
			if !slices.Contains(malware, other) {
				others = append(others, other)
			}
		}
	}
	if len(others) == 0 {
		return nil
	}
	asked := distinctReleases(append(malware, others...))
	further, err := s.ask(ctx, q, asked)
	if further == nil {
		return err
	}
	return s.NoteMalware(ctx, q.ecosystem, asked, further)
}

// File stores a probe's result. For also, see [ledger.Ledger.Record].
func (s *Service) File(
	ctx context.Context,
	o *observation.Observation,
	also func(*store.Tx, ledger.Recorded) error,
) (ledger.Recorded, error) {
	if p := o.Package; p != nil && p.Advisories != nil {
		// If OSV has gone away since, the daemon's next round asks, and this probe still counts.
		_ = s.askAboutOtherReleases(ctx, question{p.Ecosystem, p.HasPrivateNames()}, p.Advisories)
	}
	return s.Record(ctx, o, also)
}
