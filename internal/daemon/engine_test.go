package daemon

import (
	"errors"
	"testing"
	"time"

	"github.com/riverqueue/river/rivertype"
	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// idleEngine has a store and no loops or workers, so that a test takes each step itself.
func idleEngine(t *testing.T, npmRegistry string) *engine {
	c := &config.Config{DataDir: t.TempDir(), CacheDir: t.TempDir(), Offline: true, NPMRegistry: npmRegistry}
	c.Refresh, c.OutagePolls = config.Duration(24*time.Hour), 3
	e := &engine{config: c, log: logrus.New(), metrics: newMetrics(&daemon{})}
	e.log.SetOutput(t.Output())
	var err error
	e.store, err = service.OpenStore(t.Context(), c)
	must(t, err)
	e.service, err = service.On(t.Context(), e.store, c)
	must(t, err)
	t.Cleanup(e.close)
	return e
}

// recordListing stores a JSON array of tools as what a release of npm:forecast lists.
func recordListing(t *testing.T, e *engine, version, tools string) {
	t.Helper()
	list, err := observation.ParseValue([]byte(tools), 50)
	must(t, err)
	o, err := observation.FromList("npm:forecast", list)
	must(t, err)
	o.Version, o.ObservedAt = version, time.Now()
	_, err = e.service.Record(t.Context(), o, nil)
	must(t, err)
}

// snoozed returns the wait that a worker's result asks of the queue, or 0.
func snoozed(result error) time.Duration {
	if snooze, ok := errors.AsType[*rivertype.JobSnoozeError](result); ok {
		return snooze.Duration
	}
	return 0
}

// withinJitter reports whether a wait is at most a tenth off.
func withinJitter(got, want time.Duration) bool { return (got - want).Abs() <= want/10 }
