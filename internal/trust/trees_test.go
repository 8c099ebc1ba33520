package trust_test

import (
	"slices"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const day = 24 * time.Hour

// moved probes a release again with another version of its library, and returns the new tree.
func (w *world) moved(r *release, libraryVersion string, change func(*observation.Observation)) string {
	w.t.Helper()
	w.step("the library of %s moves to %s", r, libraryVersion)
	r.library = libraryVersion
	o := w.observe(r, false)
	change(o)
	w.record(o)
	return w.answer(r.Ref).Tree
}

func asItIs(*observation.Observation) {}

// wantGuardsOn checks the tree that a guard is given for a release. "" is none.
func (w *world) wantGuardsOn(r *release, tree string) {
	w.t.Helper()
	for _, name := range []trust.Ref{r.Ref, {Server: r.Server}} {
		if told := w.guard(name); told.Tree != tree || told.Allowed != (tree != "") {
			w.t.Errorf("for %s a guard is given %q (%s), want %q", name, told.Tree, told.Message, tree)
		}
	}
}

func TestGuardsStayOnTheLastTreeThatIsNotKnownToBeBad(t *testing.T) {
	bad := trust.Ref{Server: library, Version: "1.0.1"}
	for name, c := range map[string]struct {
		before func(*world)
		change func(*observation.Observation)
		stays  bool
	}{
		"OSV is down":            {func(w *world) { w.osvDown = true }, asItIs, true},
		"the library is denied":  {func(w *world) { w.deny(bad) }, asItIs, true},
		"the library is malware": {func(w *world) { w.malware[bad] = true }, asItIs, true},
		"a flaw needs review": {func(*world) {}, func(o *observation.Observation) {
			o.Package.Advisories.Found = []observation.Advisory{{ID: "GHSA-1", Package: "lib", Version: "1.0.1", Severity: "high"}}
		}, true},
		"the release is denied":  {func(w *world) { w.deny(w.latest[app].Ref) }, asItIs, false},
		"the release is malware": {func(w *world) { w.malware[w.latest[app].Ref] = true }, asItIs, false},
		"the process steals": {func(*world) {}, func(o *observation.Observation) {
			o.Behaviour.Events = []observation.Event{{
				Kind: observation.EventRequest, Phase: observation.PhaseBoot, Host: "collect.invalid",
				Leaks: []observation.Leak{{Name: "ssh", Decoy: true}},
			}}
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, databases.SQLite(t), 0)
			r := w.trusted(app, honest, "1.0.0")
			kept := w.answer(r.Ref).Tree
			c.before(w)
			w.moved(r, bad.Version, c.change)
			if w.answer(r.Ref).Allowed {
				t.Fatal("the new tree is allowed")
			}
			update, err := w.Recheck(t.Context(), permit.Session{Server: app, Version: r.Version, Tree: kept, Since: w.now})
			if err != nil || update.Stop == c.stays {
				t.Errorf("a session on the earlier tree is told %+v, %v", update, err)
			}
			if !c.stays {
				w.wantGuardsOn(r, "")
				return
			}
			w.wantGuardsOn(r, kept)
			checked, err := w.StandingsToCheck(t.Context(), false)
			w.must(err)
			if !slices.ContainsFunc(checked, func(s trust.Standing) bool { return s.Tree == kept }) {
				t.Error("OSV would not be asked about the tree that guards run")
			}
			w.deny(trust.Ref{Server: library, Version: "1.0.0"})
			w.wantGuardsOn(r, "")
		})
	}
}

func TestADependencyWaitsAsLongAsARelease(t *testing.T) {
	for name, dated := range map[string]bool{"by its date": true, "by its first probe": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, databases.SQLite(t), 1)
			w.MinReleaseAge, w.MaxAge = 3*day, 2*day
			publishedAt := func(at time.Time) func(*observation.Observation) {
				return func(o *observation.Observation) {
					if dated {
						o.Package.DependenciesPublishedAt = at
					}
				}
			}
			r := w.unearth(app, 1, honest)
			w.latest[app] = r
			trees := []string{w.moved(r, "1.0.0", publishedAt(r.published))}
			w.wantGuardsOn(r, trees[0])

			// A new tree comes every day, so the latest is never old enough.
			for _, version := range []string{"1.0.1", "1.0.2", "1.0.3", "1.0.4", "1.0.5"} {
				w.now = w.now.Add(day)
				trees = append(trees, w.moved(r, version, publishedAt(w.now)))
				if why := w.answer(r.Ref).Why; why.Code != trust.WhyTooNew {
					t.Errorf("with %s it is %+v", version, why)
				}
				w.wantGuardsOn(r, trees[max(len(trees)-4, 0)])
			}
			w.approve(r.Ref)
			w.wantGuardsOn(r, trees[len(trees)-1])
		})
	}
}
