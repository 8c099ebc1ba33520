package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

func awaitOnWatches(t *testing.T, d *program.Daemon, text string) {
	t.Helper()
	program.Eventually(t, "the page says "+text, func() bool {
		_, page := d.Do(http.MethodGet, "/watches", "")
		return strings.Contains(page, text)
	})
}

func TestAWatchShowsTheStateOfWhatItWatches(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	publish(t, registry, "forecast", "2.0.0-rc.1", remote.Poisoned)
	registry.Tag("forecast", "next", "2.0.0-rc.1")
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	wantProbe(t, host, policies.Pass, forecast)
	registry.Fail(npmregistry.Fault{Match: ".tgz", Status: http.StatusServiceUnavailable})
	host.Run(0, "watch", "add", forecast+"@next", "--deep=false", "--every", "100ms")
	d := host.Serve()
	awaitOnWatches(t, d, "could not probe")
	registry.Heal()
	awaitOnWatches(t, d, ">fail<")
}

func TestAWatchedFileCountsAsWatched(t *testing.T) {
	t.Parallel()
	file := fixture.File(t, "forecast.whl", pyindex.Server(t, "forecast", "1.0.0", "", `"now"`).Bytes(t))
	host := program.NewHost(t)
	host.Run(0, "watch", "add", file, "--deep=false")
	awaitOnWatches(t, host.Serve(), ">pass<")
	host.Run(0, "watch", "add", file, "--deep=false")
	if !wantStatus(t, host, "local:forecast", policies.Pass).Watched {
		t.Error("it is not watched")
	}
	host.Run(0, "watch", "rm", file)
}
