package pypi

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	pep440 "github.com/aquasecurity/go-pep440-version"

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

// project is a package's releases, oldest first. It is never empty.
type project []release

func (x *index) project(ctx context.Context, name string) (project, error) {
	files, err := x.files(ctx, name)
	var p project
	for _, f := range files {
		if v, err := pep440.Parse(versionIn(f.Name, name)); err == nil {
			p = append(p, release{v, []file{f}})
		}
	}
	if err != nil || len(p) == 0 {
		return nil, fmt.Errorf("looking up %s in the Python package index: %w", name, cmp.Or(err, outbound.ErrNotFound))
	}
	slices.SortStableFunc(p, func(a, b release) int { return a.version.Compare(b.version) })
	merged := p[:1]
	for _, r := range p[1:] {
		if last := &merged[len(merged)-1]; last.version.Equal(r.version) {
			last.files = append(last.files, r.files...)
		} else {
			merged = append(merged, r)
		}
	}
	return merged, nil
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

// Releases implements [source.Lister]. Yanked releases are left out, unless wanted.
func (s *Source) Releases(ctx context.Context, name, wanted string) (list source.Releases, err error) {
	x, err := s.index(ctx)
	if err != nil {
		return list, err
	}
	p, err := x.project(ctx, name)
	if err != nil {
		return list, err
	}
	chosen, err := p.pick(name, wanted)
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

// best returns the file that an installer would take for a version of Python.
func (r release) best(python string) (file, bool) {
	rank := func(f file) int {
		score := fit(f.Name, python)
		if score > 0 && f.yanked() == "" {
			score += 10
		}
		return score
	}
	f := slices.MaxFunc(r.files, func(a, b file) int {
		if order := rank(a) - rank(b); order != 0 || rank(a) == 0 {
			return order
		}
		return slices.Compare(precedence(a.Name), precedence(b.Name))
	})
	return f, rank(f) > 0
}

// taken returns the files that some version of Python would take. A file cannot
// be replaced, but one that is added can take its place.
func (r release) taken() []file {
	const oldest, newest = 6, 25
	var taken []file
	for minor := oldest; minor <= newest && len(taken) < len(r.files); minor++ {
		f, _ := r.best(fmt.Sprint("3.", minor))
		if !slices.ContainsFunc(taken, func(other file) bool { return other.Name == f.Name }) {
			taken = append(taken, f)
		}
	}
	return taken
}

// precedence orders wheels that fit equally well, as installers do: by how
// closely they name the interpreter, and then by their build number.
func precedence(filename string) []int {
	parts := strings.Split(filename, "-")
	if !isWheel(filename) || len(parts) < 5 {
		return nil
	}
	closest, build := 0, 0
	for tag := range strings.SplitSeq(parts[len(parts)-3], ".") {
		closeness, _ := strconv.Atoi(tag[min(3, len(tag)):])
		if strings.HasPrefix(tag, "cp3") {
			closeness += 100
		}
		if strings.HasPrefix(tag, "cp3") || strings.HasPrefix(tag, "py3") {
			closest = max(closest, closeness)
		}
	}
	if len(parts) > 5 {
		_, _ = fmt.Sscanf(parts[2], "%d", &build) // what follows the digits is a label
		build++
	}
	return []int{closest, build}
}

// fit ranks a file for this host: 0 if it is of no use, then a source
// distribution, a pure wheel, and a wheel built for this system.
func fit(filename, python string) int {
	if !isWheel(filename) {
		return 1
	}
	parts := strings.Split(filename[:len(filename)-len(".whl")], "-")
	if len(parts) < 5 {
		return 0
	}
	interpreters, abi, platforms := parts[len(parts)-3], parts[len(parts)-2], strings.Split(parts[len(parts)-1], ".")
	have := source.Minor(python)
	runs := slices.ContainsFunc(strings.Split(interpreters, "."), func(tag string) bool {
		minor, _ := strconv.Atoi(tag[min(3, len(tag)):]) // "py3" is any
		return strings.HasPrefix(tag, "py3") && abi == "none" && minor <= have ||
			strings.HasPrefix(tag, "cp3") && (abi == "abi3" && minor <= have || minor == have && (abi == "none" || abi == tag))
	})
	processor := map[string]string{"amd64": "_x86_64", "arm64": "_aarch64"}[runtime.GOARCH]
	switch {
	case runs && slices.ContainsFunc(platforms, func(p string) bool {
		return strings.HasSuffix(p, processor) && strings.HasPrefix(strings.TrimPrefix(p, "many"), "linux")
	}):
		return 3
	case runs && slices.Contains(platforms, "any"):
		return 2
	}
	return 0
}
