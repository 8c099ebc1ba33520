package trust

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The observations that are kept in memory while histories are gone through.
const maxKept, maxKeptBytes = 2*maxOpen + 8, 2 * maxOpenBytes

// Evaluator remembers what has been worked out, each result under a name for all
// that it depends on. So it stays true from one [Snapshot] to the next, whatever was
// stored in between. It belongs to one goroutine.
type Evaluator struct {
	policy  *policies.Policy
	key     string
	rules   *policies.Evaluator
	traces  map[string]Traced
	steps   map[string]Step
	results map[string]Result
	// kept has the least recently used first.
	kept []cacheEntry
}

type cacheEntry struct {
	inputs string
	*observation.Observation
}

// NewEvaluator returns an evaluator that remembers nothing yet.
func NewEvaluator(policy *policies.Policy) *Evaluator {
	return &Evaluator{
		policy: policy, key: CacheKey(policy), rules: policy.NewEvaluator(),
		traces: map[string]Traced{}, steps: map[string]Step{}, results: map[string]Result{},
	}
}

// Key is the [CacheKey] of what it works out.
func (e *Evaluator) Key() string { return e.key }

// cachedObservation returns a kept observation, or nil.
func (e *Evaluator) cachedObservation(inputs string) *observation.Observation {
	i := slices.IndexFunc(e.kept, func(k cacheEntry) bool { return k.inputs == inputs })
	if i < 0 {
		return nil
	}
	used := e.kept[i]
	e.kept = append(slices.Delete(e.kept, i, i+1), used)
	return used.Observation
}

func (e *Evaluator) cacheObservation(inputs string, o *observation.Observation) {
	e.kept = append(e.kept, cacheEntry{inputs, o})
}

// trim bounds the memory in use. It must not be called while a case is being judged.
func (e *Evaluator) trim() {
	size := 0
	for _, k := range e.kept {
		size += sizeOf(k.Observation)
	}
	for len(e.kept) > 2 && (len(e.kept) > maxKept || size > maxKeptBytes) {
		size -= sizeOf(e.kept[0].Observation)
		e.rules.Forget(e.kept[0].Observation)
		e.kept = slices.Delete(e.kept, 0, 1)
	}
}

func sizeOf(o *observation.Observation) (bytes int) {
	for _, l := range o.Listings {
		for _, list := range l.Manifest.Lists() {
			for _, page := range list.Pages {
				bytes += len(page)
			}
		}
	}
	return bytes
}
