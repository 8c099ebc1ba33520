package prober_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// newProber has no npm registry unless it is given one, since asking npm for the host's takes as long as a probe.
func newProber(t testing.TB, o prober.Options) *prober.Prober {
	o.NPMRegistry = cmp.Or(o.NPMRegistry, "http://registry.invalid")
	return newProberWithNPMSettings(t, o)
}

// newProberWithNPMSettings finds its npm registry as a user's does.
func newProberWithNPMSettings(t testing.TB, o prober.Options) *prober.Prober {
	o.CacheDir, o.StateDir, o.Offline = cmp.Or(o.CacheDir, t.TempDir()), cmp.Or(o.StateDir, t.TempDir()), true
	p := prober.New(o)
	t.Cleanup(func() { p.Close() })
	return p
}

func tryProbe(t testing.TB, p *prober.Prober, target string, r prober.Request) (_ *observation.Observation, err error) {
	t.Helper()
	if r.Target, err = prober.ParseTarget(target); err != nil {
		return nil, err
	}
	return p.Probe(t.Context(), r)
}

func mustProbe(t testing.TB, p *prober.Prober, target string, r prober.Request) *observation.Observation {
	t.Helper()
	o, err := tryProbe(t, p, target, r)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func wantTools(t testing.TB, o *observation.Observation, want ...string) {
	t.Helper()
	var got []string
	for _, tool := range o.Manifest().Parse().Tools.All {
		got = append(got, tool.Name)
	}
	if !o.Complete() || !slices.Equal(got, want) {
		t.Fatalf("tools = %q, want %q; failure %+v", got, want, o.Failure)
	}
}

func wantFailure(t testing.TB, o *observation.Observation, code observation.FailureCode) *observation.Failure {
	t.Helper()
	if f := o.Failure; f == nil || f.Code != code || f.Message == "" || f.Hint == "" {
		t.Fatalf("failure = %+v, want %s with a message and a hint", f, code)
	}
	return o.Failure
}
