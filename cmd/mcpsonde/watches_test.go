package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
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
