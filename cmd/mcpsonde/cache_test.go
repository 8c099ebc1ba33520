package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestACommandThatInstallsKeepsTheCacheWithinItsBound(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	trees := func() int {
		entries, err := os.ReadDir(filepath.Join(host.DataDir, "cache", "trees"))
		must(t, err)
		return len(entries)
	}
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	wantProbe(t, host, policies.Pass, forecast+"@1.0.0")
	if trees() == 0 {
		t.Fatal("nothing was kept under the usual bound")
	}
	host.Configure("retention: {cache_bytes: 1}")
	publish(t, registry, "forecast", "1.0.1", remote.Honest)
	wantProbe(t, host, policies.Pass, forecast+"@1.0.1")
	if n := trees(); n != 0 {
		t.Errorf("%d trees were kept under a bound of one byte", n)
	}
}
