package daemon

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func offering(latest string, versions ...string) prober.Releases {
	r := prober.Releases{Latest: latest}
	for _, version := range versions {
		r.All = append(r.All, observation.Release{Version: version})
	}
	return r
}

func TestWhichReleasesAreNew(t *testing.T) {
	known := &store.Known{Versions: []string{"1", "2"}, Latest: "2"}
	for name, tc := range map[string]struct {
		before *store.Known
		now    prober.Releases
		pinned bool
		want   string
	}{
		"a first poll takes only the latest": {nil, offering("2", "1", "2"), false, "[2] [1 2]"},
		"nothing new":                        {known, offering("2", "1", "2"), false, "[] [1 2]"},
		"each new one, in order":             {known, offering("4", "1", "2", "3", "4"), false, "[3 4] [1 2 3 4]"},
		"a tag that moves back":              {known, offering("1", "1", "2"), false, "[1] [1 2]"},
		"a mirror that lags forgets nothing": {known, offering("2", "2"), false, "[] [1 2]"},
		"a pinned watch ignores the rest":    {known, offering("2", "1", "2", "3"), true, "[] [1 2]"},
	} {
		if fresh, after := newReleases(tc.before, tc.now, tc.pinned); fmt.Sprint(fresh, after.Versions) != tc.want {
			t.Errorf("%s: got %v %v, want %s", name, fresh, after.Versions, tc.want)
		}
	}
}

func TestWhatTheLedgerIsToldOfAPoll(t *testing.T) {
	moved := offerOf("latest", prober.Releases{Latest: "latest", Digest: "sha256:2"}, nil, time.Now())
	if moved.Image != "sha256:2" || moved.Version != "latest" {
		t.Errorf("for an image, the offer is %+v", moved)
	}
	gone := offerOf("1.1.0", prober.Releases{}, prober.ErrNotFound, time.Now())
	if gone.Gone == "" || gone.Version != "1.1.0" || gone.Bare {
		t.Errorf("for a tag that has gone, the offer is %+v", gone)
	}
}

// pollOnce polls a watch, and ends the jobs that it queued. It returns their versions, each
// with "+" if its dependencies are to be resolved afresh, and the watch as it is then stored.
func pollOnce(t *testing.T, e *engine, id string) (string, store.Watch) {
	t.Helper()
	w, err := e.store.Watch(t.Context(), id)
	must(t, err)
	must(t, e.poll(t.Context(), w))
	jobs, err := e.store.PendingJobs(t.Context(), w.Server)
	must(t, err)
	slices.SortFunc(jobs, func(a, b store.Job) int { return int(a.ID - b.ID) })
	var queued []string
	for _, job := range jobs {
		version := strings.TrimPrefix(job.Order.Target, w.Server+"@")
		if job.Order.Refresh {
			version += "+"
		}
		queued = append(queued, version)
		job.Status, job.FinishedAt = store.Done, time.Now()
		must(t, e.store.Update(t.Context(), func(tx *store.Tx) error { return tx.UpdateJob(t.Context(), &job) }))
	}
	w, err = e.store.Watch(t.Context(), id)
	must(t, err)
	return strings.Join(queued, " "), w
}

func TestWhatEachPollQueues(t *testing.T) {
	registry := npmregistry.New(t)
	e := idleEngine(t, registry.URL)
	watch, err := e.service.AddWatch(t.Context(), config.Watch{Target: "npm:forecast"}, store.FromCLI)
	must(t, err)
	publish := func(versions ...string) {
		for _, version := range versions {
			registry.Publish("forecast", version, nil)
		}
	}
	for _, step := range []struct {
		name   string
		happen func()
		queued string
		fails  bool
		// quiet is the least time until the next poll.
		quiet time.Duration
	}{
		{name: "the package is not there yet", happen: func() {}, fails: true},
		{name: "the first releases", happen: func() { publish("1.0.0", "1.1.0") }, queued: "1.1.0"},
		{name: "its probe stored nothing", happen: func() {}, queued: "1.1.0"},
		{name: "it has been probed", happen: func() { recordListing(t, e, "1.1.0", remote.Honest) }},
		{name: "an outage", fails: true, quiet: time.Hour, happen: func() {
			publish("1.2.0", "1.3.0")
			registry.Fail(npmregistry.Fault{Status: http.StatusTooManyRequests, RetryAfter: "3600"})
		}},
		{name: "the releases that it hid", queued: "1.2.0 1.3.0", happen: func() {
			registry.Heal()
		}},
		{name: "the latest has been probed", happen: func() { recordListing(t, e, "1.3.0", remote.Honest) }},
		{name: "a refresh is due", happen: func() { e.config.Refresh = 1 }, queued: "1.3.0+"},
	} {
		step.happen()
		queued, w := pollOnce(t, e, watch.ID)
		if queued != step.queued || (w.Error != "") != step.fails || w.DueAt.Sub(w.PolledAt) < step.quiet {
			t.Fatalf("%s: it queues %q, want %q; the watch is %+v", step.name, queued, step.queued, w)
		}
	}
}
