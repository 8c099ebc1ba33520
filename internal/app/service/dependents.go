package service

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	pep440 "github.com/aquasecurity/go-pep440-version"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// libraryPattern splits a name from its range, which follows "@" or, as pip writes it, an operator.
var libraryPattern = regexp.MustCompile(`^((?:npm|pypi):@?[^@<>=!~\s]+)\s*@?(.*)$`)

// Dependents returns the releases that hold or held a library, given as npm:NAME[@RANGE] or pypi:NAME[@RANGE].
func (s *Service) Dependents(ctx context.Context, library string, withLaunches bool) (ledger.Dependents, error) {
	parts := libraryPattern.FindStringSubmatch(strings.TrimSpace(library))
	if parts == nil {
		return ledger.Dependents{}, trust.Refuse(trust.Invalid,
			"%.100q is not a library: write npm:NAME or pypi:NAME, with @RANGE if you like", library)
	}
	ref, err := ParseRef(parts[1])
	if err != nil {
		return ledger.Dependents{}, err
	}
	matches, err := versionsWithin(ref.Server, strings.TrimSpace(parts[2]))
	if err != nil {
		return ledger.Dependents{}, invalid(fmt.Errorf("%.100q is not a version or a range: %w", parts[2], err))
	}
	found, err := s.Ledger.Dependents(ctx, ref.Server, matches)
	if err == nil && withLaunches {
		err = s.AddLaunches(ctx, ref.Server, found)
	}
	return ledger.Dependents{Dependents: found}, err
}

// versionsWithin returns the test for a range. Unlike an installer's, it takes in
// prereleases, since an incident must miss none.
func versionsWithin(library, within string) (func(version string) bool, error) {
	if within == "" {
		return func(string) bool { return true }, nil
	}
	if strings.HasPrefix(library, "pypi:") {
		return pythonVersionsWithin(within)
	}
	constraint, err := semver.NewConstraint(within)
	if err != nil {
		return nil, err
	}
	constraint.IncludePrerelease = true
	return func(version string) bool {
		parsed, err := semver.NewVersion(version)
		return err == nil && constraint.Check(parsed)
	}, nil
}

func pythonVersionsWithin(within string) (func(version string) bool, error) {
	if !strings.ContainsAny(within, "<>=") {
		within = "==" + within
	}
	specifiers, err := pep440.NewSpecifiers(within, pep440.WithPreRelease(true))
	return func(version string) bool {
		parsed, err := pep440.Parse(version)
		return err == nil && specifiers.Check(parsed)
	}, err
}
