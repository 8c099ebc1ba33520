package rule

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Facts is an observation made ready for rules. It belongs to one goroutine.
type Facts struct {
	*observation.Observation
	// Surfaces holds each listing's parsed view, in the order of Listings.
	Surfaces   []observation.Surface
	Thresholds Thresholds

	// Previous is the complete observation before this one in the history.
	Previous *observation.Observation
	// Open holds the earlier steps since the baseline, oldest first.
	Open []Step
	// Backlog counts the flagged steps since the baseline that Open leaves out.
	Backlog int
	// Approved is set when this very evidence is the baseline by approval.
	Approved bool

	memos []memo
}

// Step is two complete observations that follow each other in a history.
type Step struct {
	Old *observation.Observation `json:"old"`
	New *observation.Observation `json:"new"`
	// From and To are where a store keeps the two, if one does.
	From int64 `json:"from,omitempty"`
	To   int64 `json:"to,omitempty"`
	// Gone holds a hash of each flag that a probe has since seen to be gone. They stay
	// cleared even if a later probe cannot see their place.
	Gone string `json:"gone,omitempty"`
}

// Thresholds are the numbers that rules compare with and operators can change.
type Thresholds struct {
	YoungPackageDays      int `json:"young_package_days" yaml:"young_package_days"`
	TyposquatDistance     int `json:"typosquat_distance" yaml:"typosquat_distance"`
	CertificateExpiryDays int `json:"certificate_expiry_days" yaml:"certificate_expiry_days"`
	InactiveDays          int `json:"inactive_days" yaml:"inactive_days"`
}

// NewFacts parses an observation's listings.
func NewFacts(o *observation.Observation, t Thresholds) *Facts {
	f := &Facts{Observation: o, Thresholds: t}
	for _, l := range o.Listings {
		f.Surfaces = append(f.Surfaces, l.Manifest.Parse())
	}
	return f
}

// Surface returns the first listing's view, in which nothing is Known if there
// is no listing.
func (f *Facts) Surface() observation.Surface {
	if len(f.Surfaces) == 0 {
		return observation.Manifest{}.Parse()
	}
	return f.Surfaces[0]
}

// Listed reports whether there is a complete tool list and anything to grade.
func (f *Facts) Listed() bool {
	return f.Complete() &&
		slices.ContainsFunc(f.Surface().Lists(), func(l observation.Items) bool { return len(l.All) > 0 })
}

type steadyDigests []string

// Steady returns each listing's digest, less what changes by itself.
func (f *Facts) Steady() []string {
	return Shared(f, func(f *Facts) steadyDigests { return f.SteadyDigests(f.Surfaces) })
}

type memo interface{ isMemo() }

type memoOf[T any] struct{ value T }

func (memoOf[T]) isMemo() {}

// Shared runs an analysis that several rules need once per Facts. Results are
// told apart by type, so T must be a type that only this analysis returns.
func Shared[T any](f *Facts, analyse func(*Facts) T) T {
	for _, m := range f.memos {
		if m, ok := m.(memoOf[T]); ok {
			return m.value
		}
	}
	value := analyse(f)
	f.memos = append(f.memos, memoOf[T]{value})
	return value
}
