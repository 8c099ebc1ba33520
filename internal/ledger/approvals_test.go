package ledger

import (
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

func (d *desk) approve(version string) {
	d.t.Helper()
	_, err := d.Approve(d.t.Context(), Ref{Server: server, Version: version}, "", reviewer)
	d.must(err)
}

func (d *desk) wantWaiting(want int) {
	d.t.Helper()
	queue, err := d.Queue(d.t.Context(), 10)
	if d.must(err); len(queue) != want {
		d.t.Errorf("the queue holds %+v, want %d", queue, want)
	}
}

func TestAnApprovedServerWaitsAgainWhenItsWaiverEnds(t *testing.T) {
	d := newDesk(t, t.TempDir()+"/db")
	for _, f := range d.probe("1.0.0", remote.Poisoned).Report.Findings {
		_, err := d.Waive(t.Context(), Ref{Server: server}, f.ID, d.now.Add(time.Hour), reviewer)
		d.must(err)
	}
	d.approve("1.0.0")
	d.now = d.now.Add(2 * time.Hour)
	d.wantState("", policies.Fail)
	d.wantWaiting(1)
	d.approve("1.0.0")
	d.wantWaiting(0)
}
