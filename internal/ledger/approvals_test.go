package ledger

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (d *driver) approve(version string) {
	d.t.Helper()
	d.must(d.tryToApprove(version))
}

// tryToApprove names the release's evidence, as a reviewer of findings must.
func (d *driver) tryToApprove(version string) error {
	s, err := d.Status(d.t.Context(), server, version)
	if err == nil {
		_, err = d.Approve(d.t.Context(), trust.Ref{Server: server, Version: version, Point: s.Point}, "", reviewer)
	}
	return err
}

func (d *driver) wantWaiting(want int) {
	d.t.Helper()
	queue, err := d.Queue(d.t.Context(), "")
	d.must(err)
	if len(queue) != want {
		d.t.Errorf("the queue holds %+v, want %d", queue, want)
	}
}

func TestAnApprovedServerWaitsAgainWhenItsWaiverEnds(t *testing.T) {
	d := newDriver(t, t.TempDir()+"/db")
	for _, f := range d.probe("1.0.0", remote.Poisoned).Report.Findings {
		_, err := d.Waive(t.Context(), trust.Ref{Server: server}, f.ID, d.now.Add(time.Hour), reviewer)
		d.must(err)
	}
	d.approve("1.0.0")
	d.now = d.now.Add(2 * time.Hour)
	d.wantState("", policies.Fail)
	d.wantWaiting(1)
	d.approve("1.0.0")
	d.wantWaiting(0)
}

func (d *driver) probePackage(version string, facts observation.Package) {
	d.t.Helper()
	o := seen(version, remote.Honest)
	facts.Ecosystem, o.Package = observation.NPM, &facts
	d.record(o)
}

func (d *driver) wantWhy(version, want string) {
	d.t.Helper()
	s, err := d.Status(d.t.Context(), server, version)
	d.must(err)
	if s.Why.Code != want {
		d.t.Errorf("%s is %s because %+v, want %s", version, s.State, s.Why, want)
	}
}

func TestAnApprovalStopsAtANewPublisherOfItsOwnVersion(t *testing.T) {
	d := newDriver(t, t.TempDir()+"/db")
	d.RequireApproval = true
	d.probePackage("1.0.0", observation.Package{Integrity: "a", Publisher: "first"})
	d.approve("1.0.0")
	d.probePackage("1.0.0", observation.Package{Integrity: "b", Publisher: "second"})
	d.probePackage("1.0.1", observation.Package{Integrity: "c", Publisher: "second"})
	d.wantWhy("1.0.1", trust.WhyNeedsApproval)
	d.approve("1.0.0")
	d.wantWhy("1.0.1", trust.WhyCarried)
}

func TestAnApprovalStopsWhereTheRegistryShowsNoProvenance(t *testing.T) {
	d := newDriver(t, t.TempDir()+"/db")
	d.RequireApproval = true
	attested := &observation.Provenance{Status: observation.ProvenanceUnverified}
	d.probePackage("1.0.0", observation.Package{Integrity: "a", Provenance: attested})
	d.approve("1.0.0")
	d.probe("1.0.1", "")
	d.probePackage("1.0.2", observation.Package{Integrity: "b", Provenance: attested})
	d.probePackage("1.0.3", observation.Package{Integrity: "c"})
	d.wantWhy("1.0.2", trust.WhyCarried)
	d.wantWhy("1.0.3", trust.WhyNeedsApproval)
}

func TestAnEntryIsNoOlderThanItsPackage(t *testing.T) {
	d := newDriver(t, t.TempDir()+"/db")
	d.MinReleaseAge = time.Hour
	entry := &observation.RegistryEntry{PublishedAt: d.now.AddDate(0, -1, 0)}
	missing, present := seen("1.0.0", ""), seen("1.0.0", remote.Honest)
	missing.Registry, present.Registry = entry, entry
	present.Package = &observation.Package{Ecosystem: observation.NPM, Integrity: "a", PublishedAt: d.now}
	d.record(missing)
	d.record(present)
	d.wantWhy("1.0.0", trust.WhyTooNew)
	d.now = d.now.Add(time.Hour)
	d.wantWhy("1.0.0", trust.WhyPass)
}

func TestOnlyTheLatestTurnsThatFailedProbesSawAreFollowed(t *testing.T) {
	const maxOpen = 24
	d := newDriver(t, t.TempDir()+"/db")
	d.probe("", remote.Honest)
	for i := range 2 * maxOpen {
		o := seen("", strings.ReplaceAll(remote.Poisoned, `"name":"`, fmt.Sprint(`"name":"t`, i)))
		o.Listings[0].Manifest.Tools.Status, o.Failure = observation.ListPartial, seen("", "").Failure
		d.record(o)
	}
	if n := len(d.probe("", remote.Honest).Case.Carried); n == 0 || n > maxOpen+2 {
		t.Errorf("%d findings are carried", n)
	}
	d.wantState("", policies.Review)
	d.approve("")
	d.wantState("", policies.Pass)
}
