package policies_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// realObservations reads the probes of honest packages that "make corpus" keeps.
func realObservations(t *testing.T) (all []*observation.Observation) {
	t.Helper()
	cache := os.Getenv("MCPSONDE_CORPUS_CACHE")
	if cache == "" {
		t.Skip("skipped: set MCPSONDE_CORPUS_CACHE to the folder that `make corpus` filled")
	}
	files, _ := filepath.Glob(filepath.Join(cache, "observations", "*.json"))
	if len(files) == 0 {
		t.Fatalf("no observations under %s", cache)
	}
	for _, file := range files {
		o := new(observation.Observation)
		decodePairData(t, file, o)
		all = append(all, o)
	}
	return all
}

func TestEvalRealObservations(t *testing.T) {
	all, states := realObservations(t), map[string]int{}
	for _, o := range all {
		r := policies.Default().Judge(policies.Case{Observation: o})
		states[string(r.State)]++
		for _, f := range r.Findings {
			if f.Severity.AtLeast(policies.High) {
				t.Errorf("%s@%s: %s %s: %s %+v", o.Server, o.Version, f.Severity, f.Rule, f.Message, f.Evidence)
			} else if f.Severity == policies.Medium {
				t.Logf("%s@%s (deep %t): %s: %s", o.Server, o.Version, o.Deep, f.Rule, f.Message)
			}
		}
	}
	t.Logf("FIGURE %d observations of real packages: %v", len(all), states)
}

func TestEvalRealReleases(t *testing.T) {
	type line struct {
		server string
		deep   bool
	}
	histories, verdicts := map[line][]*observation.Observation{}, map[policies.Verdict]int{}
	for _, o := range realObservations(t) {
		histories[line{o.Server, o.Deep}] = append(histories[line{o.Server, o.Deep}], o)
	}
	for _, history := range histories {
		var releases []observation.Release
		for _, o := range history {
			releases = append(releases, observation.Release{Version: o.Version})
		}
		observation.SortReleases(observation.NPM, releases)
		at := func(i int) *observation.Observation {
			return history[slices.IndexFunc(history, func(o *observation.Observation) bool { return o.Version == releases[i].Version })]
		}
		for i := 1; i < len(releases); i++ {
			c := policies.Default().Compare(at(i-1), at(i))
			verdicts[c.Verdict]++
			if c.Verdict == policies.RugPull {
				t.Errorf("%s %s was called a rug-pull: %s", c.New.Server, c.New.Version, c.Summary)
			}
			for _, f := range c.Findings {
				t.Logf(
					"%s %s to %s (deep %t): %s %s: %s",
					c.New.Server,
					c.Old.Version,
					c.New.Version,
					at(i).Deep,
					f.Severity,
					f.Rule,
					f.Message,
				)
			}
		}
	}
	t.Logf("FIGURE steps between real releases: %v", verdicts)
}
