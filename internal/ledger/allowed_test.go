package ledger

import (
	"slices"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

func TestALastGoodReleaseIsTriedAgainAfterAFailedProbe(t *testing.T) {
	onEachDatabase(t, func(d *driver) {
		wantAging := func(want ...string) {
			d.t.Helper()
			got, err := d.ToProbeAgain(d.t.Context(), server, time.Hour)
			d.must(err)
			if !slices.Equal(got, want) {
				d.t.Errorf("the releases to probe again are %q, want %q", got, want)
			}
		}
		d.probe("1.0.0", remote.Honest)
		d.probe("1.0.1", remote.Honest)
		d.probe("1.0.2", "")
		d.probe("1.0.3", remote.Poisoned)
		wantAging()
		d.now = d.now.Add(time.Hour)
		wantAging("1.0.1")

		d.probe("1.0.1", "")
		wantAging("1.0.0")
		d.now = d.now.Add(time.Hour)
		wantAging("1.0.0", "1.0.1")

		d.probe("1.0.1", remote.Honest)
		wantAging()
	})
}
