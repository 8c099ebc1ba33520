package prober

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/boot"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// driftError matches the errors of Python code whose library has changed under it.
var driftError = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(?:Import|ModuleNotFound|Attribute|Type|Pydantic\w+)Error: .*`)
})

// driftedSince returns the day after a Python release was published, if it failed as
// one does that newer dependencies have broken. Otherwise it is the zero time.
func driftedSince(o *observation.Observation, err error) time.Time {
	p, failure := o.Package, fault.From(err)
	if failure == nil || failure.Code != observation.BootFailed {
		return time.Time{}
	}
	isPython := p != nil && p.Ecosystem == observation.PyPI
	if !isPython || p.PublishedAt.IsZero() || len(p.Dependencies) == 0 {
		return time.Time{}
	}
	// An error about None is that of a setting that was not given.
	drift := func(line string) bool { return !strings.Contains(line, "NoneType") }
	day := p.PublishedAt.Truncate(24*time.Hour).AddDate(0, 0, 1)
	if !slices.ContainsFunc(driftError().FindAllString(failure.Stderr, -1), drift) || day.After(time.Now()) {
		return time.Time{}
	}
	return day
}

// keepEvidence adds to o what a probe with today's dependencies saw before it
// failed. A new install gets those, so what they do and are still counts.
func keepEvidence(o, today *observation.Observation, failure error) {
	o.Quirks = append(o.Quirks, observation.Quirk{Kind: "broken_by_dependencies", Detail: failure.Error()})
	if o.Behaviour != nil {
		boot.Merge(o.Behaviour, today.Behaviour)
	}
	p := o.Package
	p.Dependencies = slices.Concat(p.Dependencies, today.Package.Dependencies)
	order := func(a, b observation.Dependency) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Version, b.Version))
	}
	slices.SortStableFunc(p.Dependencies, order)
	p.Dependencies = slices.CompactFunc(p.Dependencies, func(a, b observation.Dependency) bool { return order(a, b) == 0 })
	p.Others = observation.SortOthers(slices.Concat(p.Others, today.Package.Others))
	for _, answer := range today.Answers {
		if answer.Source == "osv" {
			o.Answers = append(o.Answers, answer)
		}
	}
	p.Advisories = joinAdvisories(p.Advisories, today.Package.Advisories)
}

// joinAdvisories returns one answer for two trees. Either may be nil.
func joinAdvisories(a, b *observation.Advisories) *observation.Advisories {
	if a == nil && b == nil {
		return nil
	}
	joined := &observation.Advisories{Partial: !a.Whole() || !b.Whole()}
	if a != nil {
		joined.At = a.At
	} else {
		joined.At = b.At
	}
	for _, answer := range []*observation.Advisories{a, b} {
		if answer == nil {
			continue
		}
		for _, found := range answer.Found {
			if !slices.Contains(joined.Found, found) {
				joined.Found = append(joined.Found, found)
			}
		}
	}
	return joined
}
