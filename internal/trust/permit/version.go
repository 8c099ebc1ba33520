package permit

import (
	"strings"

	"github.com/Masterminds/semver/v3"
	pep440 "github.com/aquasecurity/go-pep440-version"
)

// Admits reports whether a release is one that the question asks about.
// integrity is its digest, by which an image can be named.
func (q Question) Admits(version, integrity string) bool {
	if strings.HasPrefix(q.Server, "pypi:") && q.Version+q.Range != "" {
		constraint := q.Range
		if q.Version != "" {
			constraint = "==" + q.Version
		}
		within, badRange := pep440.NewSpecifiers(constraint)
		v, badVersion := pep440.Parse(version)
		return version == q.Version || badRange == nil && badVersion == nil && within.Check(v)
	}
	if q.Version != "" {
		return version == q.Version || integrity == q.Version
	}
	if q.Range == "" {
		return true
	}
	within, badRange := semver.NewConstraint(q.Range)
	v, badVersion := semver.NewVersion(version)
	return badRange == nil && badVersion == nil && within.Check(v)
}
