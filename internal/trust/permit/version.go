package permit

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	pep440 "github.com/aquasecurity/go-pep440-version"
)

// Tag returns the npm tag that the question asks about, or "". As for npm, whatever
// is not a range is a tag.
func (q Question) Tag() string {
	if q.Version != "" || !strings.HasPrefix(q.Server, "npm:") {
		return ""
	}
	if _, err := semver.NewConstraint(q.Range); err == nil {
		return ""
	}
	return q.Range
}

// Admits reports whether a release is one that the question asks about. integrity is its
// digest, by which an image can be named. It is false for a tag, which says nothing of numbers.
func (q Question) Admits(version, integrity string) bool {
	switch {
	case q.Version == "" && q.Range == "":
		return true
	case strings.HasPrefix(q.Server, "pypi:"):
		return q.admitsPython(version)
	case q.Version != "":
		return version == q.Version || integrity == q.Version
	default:
		return inNPMRange(q.Range, version)
	}
}

func (q Question) admitsPython(version string) bool {
	if q.Version != "" && version == q.Version {
		return true
	}
	constraint := q.Range
	if q.Version != "" {
		constraint = "==" + q.Version
	}
	within, badRange := pep440.NewSpecifiers(constraint)
	v, badVersion := pep440.Parse(version)
	return badRange == nil && badVersion == nil && within.Check(v)
}

// inNPMRange admits a prerelease only where the range names one of the same three numbers,
// as npm does. So ^3.0.0-beta.0 admits 3.0.0-beta.2 and 3.1.0, but not 3.1.0-beta.1.
func inNPMRange(npmRange, version string) bool {
	v, err := semver.NewVersion(version)
	if err != nil {
		return false
	}
	for alternative := range strings.SplitSeq(npmRange, "||") {
		within, err := semver.NewConstraint(alternative)
		if err != nil || !within.Check(v) {
			continue
		}
		if v.Prerelease() == "" || namesPrereleaseOf(alternative, v) {
			return true
		}
	}
	return false
}

func namesPrereleaseOf(npmRange string, v *semver.Version) bool {
	pattern := fmt.Sprintf(`(^|[\s<>=~^v])%d\.%d\.%d-`, v.Major(), v.Minor(), v.Patch())
	return regexp.MustCompile(pattern).MatchString(npmRange)
}
