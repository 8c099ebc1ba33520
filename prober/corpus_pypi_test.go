//go:build corpus

package prober_test

import (
	"cmp"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// TestCorpusOfPythonServers installs real packages from the configured index.
// Set MCPSONDE_CORPUS_PYPI to a file of their names, and MCPSONDE_CORPUS_CACHE
// to keep the installs.
func TestCorpusOfPythonServers(t *testing.T) {
	list, err := os.ReadFile(cmp.Or(os.Getenv("MCPSONDE_CORPUS_PYPI"), "../../shared/real/pypi.txt"))
	if err != nil {
		t.Skipf("there is no list of Python servers: %v", err)
	}
	options := prober.Options{CacheDir: os.Getenv("MCPSONDE_CORPUS_CACHE")}
	// The figure is about what boots, whatever else the host is doing.
	options.Limits.Timeout, options.Limits.InstallTimeout = 90*time.Second, 15*time.Minute
	p, names := newProber(t, options), strings.Fields(string(list))
	var ran, listed, older, equal int
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			ran++
			o := mustProbe(t, p, "pypi:"+name, prober.Request{Progress: func(step string) { t.Log(step) }})
			wantNoFailingFinding(t, o)
			if !o.Complete() {
				t.Logf("%s does not list: %s: %s\n%s", o.Version, o.Failure.Code, o.Failure.Message, o.Failure.Stderr)
				return
			}
			t.Logf("%s lists %d tools with %+v", o.Version, len(o.Manifest().Parse().Tools.All), o.Recipe)
			listed++
			if o.Recipe.DependenciesBefore != "" {
				older++
			}
			wantNoFailingFinding(t, mustProbe(t, p, "pypi:"+name, prober.Request{Deep: true, Known: &o.Recipe}))
			recording, stderr, err := p.ListWithSDK(t.Context(), o)
			if err != nil || len(recording) == 0 {
				t.Fatalf("the SDK's client recorded nothing: %v\n%s", err, stderr)
			}
			if sameTools(t, o, fixture.File(t, "sdk.json", recording)) {
				equal++
			}
		})
	}
	t.Logf("%d of %d list their tools unaided, %d of them with older dependencies; %d equal the SDK's recording",
		listed, ran, older, equal)
	if ran == len(names) && listed*100 < ran*85 {
		t.Error("at least 85% should")
	}
}

func wantNoFailingFinding(t *testing.T, o *observation.Observation) {
	t.Helper()
	for _, f := range policies.Default().Judge(policies.Case{Observation: o}).Findings {
		if f.Severity.AtLeast(policies.High) {
			t.Errorf("deep=%t: %s: %s %+v", o.Deep, f.Rule, f.Message, f.Evidence)
		}
	}
}
