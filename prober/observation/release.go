package observation

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	pep440 "github.com/aquasecurity/go-pep440-version"
)

// Release is a version and the time that it appeared.
type Release struct {
	Version     string    `json:"version"`
	PublishedAt time.Time `json:"published_at,omitzero"`
}

// SortReleases orders releases oldest first: by PEP 440 for PyPI and by semver
// otherwise. If any version does not follow that scheme, all go by their time
// of publication, because mixing the two would not be an order.
func SortReleases(e Ecosystem, releases []Release) {
	slices.SortStableFunc(releases, func(a, b Release) int {
		return cmp.Or(a.PublishedAt.Compare(b.PublishedAt), strings.Compare(a.Version, b.Version))
	})
	if e == PyPI {
		sortParsed(releases, pep440.Parse, pep440.Version.Compare)
	} else {
		sortParsed(releases, parseSemver, (*semver.Version).Compare)
	}
}

func sortParsed[V any](releases []Release, parse func(string) (V, error), compare func(a, b V) int) {
	parsed := make(map[string]V, len(releases))
	for _, r := range releases {
		v, err := parse(r.Version)
		if err != nil {
			return
		}
		parsed[r.Version] = v
	}
	slices.SortStableFunc(releases, func(a, b Release) int { return compare(parsed[a.Version], parsed[b.Version]) })
}

// parseSemver is strict: a lenient parser reads 2025-06-18 as a prerelease.
func parseSemver(v string) (*semver.Version, error) {
	return semver.StrictNewVersion(strings.TrimPrefix(v, "v"))
}

// Floating reports whether a version is an image's tag that is meant to move,
// such as "latest" or "1.2", rather than one that names a release.
func Floating(e Ecosystem, version string) bool {
	if e != OCI || strings.Contains(version, ":") {
		return false
	}
	_, err := parseSemver(version)
	return err != nil
}

// PatchRelease reports whether two different versions share their major and
// minor numbers.
func PatchRelease(from, to string) bool {
	a, b := strings.SplitN(from, ".", 3), strings.SplitN(to, ".", 3)
	if from == to || len(a) < 2 || len(b) < 2 {
		return false
	}
	return a[0] == b[0] && a[1] == b[1]
}

// Prerelease reports whether a version is one that installers pass over.
func Prerelease(e Ecosystem, version string) bool {
	if e == PyPI {
		v, err := pep440.Parse(version)
		return err == nil && v.IsPreRelease()
	}
	v, err := parseSemver(version)
	return err == nil && v.Prerelease() != ""
}
