package pypi

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	pep440 "github.com/aquasecurity/go-pep440-version"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// release is the files of one version.
type release struct {
	version pep440.Version
	files   []file
}

func (r release) yanked() bool {
	return !slices.ContainsFunc(r.files, func(f file) bool { return f.yanked() == "" })
}

func (r release) is(version string) bool {
	v, err := pep440.Parse(version)
	return err == nil && r.version.Equal(v)
}

// digest identifies the release's files, to which one can be added at any time.
func (r release) digest() string {
	var parts []string
	for _, f := range r.files {
		digest, _ := f.digest()
		parts = append(parts, f.Name+" "+digest)
	}
	slices.Sort(parts)
	return cache.Key(parts...)
}

// project is a package's releases, oldest first.
type project []release

func (x *index) project(ctx context.Context, name string) (project, error) {
	files, err := x.files(ctx, name)
	p := releasesOf(name, files)
	if err == nil && len(p) == 0 {
		err = outbound.ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("looking up %s in the Python package index: %w", name, err)
	}
	return p, nil
}

func releasesOf(name string, files []file) (p project) {
	// Parsing and comparing versions is slow, and a release may have a hundred files.
	var spellings []string
	bySpelling := map[string][]file{}
	for _, f := range files {
		spelling := versionIn(f.Name, name)
		if bySpelling[spelling] == nil {
			spellings = append(spellings, spelling)
		}
		bySpelling[spelling] = append(bySpelling[spelling], f)
	}
	for _, spelling := range spellings {
		if v, err := pep440.Parse(spelling); err == nil {
			p = append(p, release{v, bySpelling[spelling]})
		}
	}
	slices.SortStableFunc(p, func(a, b release) int { return a.version.Compare(b.version) })
	var merged project
	for _, r := range p {
		if last := len(merged) - 1; last >= 0 && merged[last].version.Equal(r.version) {
			merged[last].files = append(merged[last].files, r.files...)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

func isWheel(filename string) bool { return strings.HasSuffix(strings.ToLower(filename), ".whl") }

func isSource(filename string) bool {
	return strings.HasSuffix(filename, ".tar.gz") || strings.HasSuffix(filename, ".zip")
}

// versionIn returns the version in the name of one of a project's files, or "".
func versionIn(filename, name string) string {
	if parts := strings.Split(filename, "-"); isWheel(filename) && len(parts) >= 5 && normalise(parts[0]) == name {
		return parts[1]
	}
	// The name ends at a hyphen, and an old version may hold further ones.
	stem := strings.TrimSuffix(strings.TrimSuffix(filename, ".tar.gz"), ".zip")
	for at, r := range stem {
		if r == '-' && isSource(filename) && normalise(stem[:at]) == name {
			return stem[at+1:]
		}
	}
	return ""
}

// pick returns the release that a version names. For "" it is the newest that
// is not yanked, and a prerelease only if there is nothing else.
func (p project) pick(name, wanted string) (release, error) {
	exact, invalid := pep440.Parse(wanted)
	var early []release
	for _, r := range slices.Backward(p) {
		switch {
		case wanted != "":
			if invalid == nil && r.version.Equal(exact) {
				return r, nil
			}
		case r.yanked():
		case r.version.IsPreRelease():
			early = append(early, r)
		default:
			return r, nil
		}
	}
	switch {
	case len(early) > 0:
		return early[0], nil
	case wanted == "":
		return release{}, fmt.Errorf(
			"every release of %s is yanked, so name the version to probe: a latest release was %w",
			name,
			outbound.ErrNotFound,
		)
	}
	return release{}, fmt.Errorf(
		"version %s of %s: %w (the newest is %s)",
		wanted,
		name,
		outbound.ErrNotFound,
		p[len(p)-1].version,
	)
}

// earliest returns when the first file of the releases was uploaded, if that is known.
func earliest(releases ...release) (first time.Time) {
	for _, r := range releases {
		for _, f := range r.files {
			if at := f.uploaded(); !at.IsZero() && (first.IsZero() || at.Before(first)) {
				first = at
			}
		}
	}
	return first
}

// lookUp fetches a package's releases, and picks the wanted one.
func (s *Source) lookUp(ctx context.Context, name, wanted string) (all project, chosen release, err error) {
	x, err := s.index(ctx)
	if err != nil {
		return nil, chosen, err
	}
	all, err = x.project(ctx, name)
	if err != nil {
		return nil, chosen, err
	}
	chosen, err = all.pick(name, wanted)
	return all, chosen, err
}

// Releases implements [source.Lister]. Yanked releases are left out, unless wanted.
func (s *Source) Releases(ctx context.Context, name, wanted string) (list source.Releases, err error) {
	p, chosen, err := s.lookUp(ctx, name, wanted)
	if err != nil {
		return list, err
	}
	list.Latest, list.Offered = chosen.version.String(), map[string][]string{}
	for _, r := range p {
		for _, f := range r.taken() {
			digest, _ := f.digest()
			list.Offered[r.version.String()] = append(list.Offered[r.version.String()], digest)
		}
		if !r.yanked() || r.version.Equal(chosen.version) {
			list.All = append(list.All, observation.Release{Version: r.version.String(), PublishedAt: earliest(r)})
		}
	}
	return list, nil
}
