package daemon

import (
	"fmt"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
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
