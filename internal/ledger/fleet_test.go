package ledger

import (
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestFleetFilter(t *testing.T) {
	onEachDatabase(t, func(d *driver) {
		probe := func(server, tools string) {
			o := seen("1.0.0", tools)
			o.Server = server
			d.record(o)
		}
		probe("npm:old", remote.Honest)
		d.now = d.now.Add(48 * time.Hour)
		probe("npm:fresh", remote.Honest)
		probe("npm:Bad_1", remote.Poisoned)
		probe("npm:bad-1", remote.Turned)
		for want, f := range map[string]Filter{
			"npm:Bad_1 npm:bad-1 npm:old npm:fresh": {},
			"npm:Bad_1":                             {Search: "bad_"},
			"npm:old":                               {State: policies.Insufficient},
			"npm:bad-1 npm:fresh":                   {Sort: ByScore, Offset: 1, Limit: 2},
			"npm:bad-1":                             {Sort: ByProbe, Limit: 1},
			"":                                      {Search: "%' OR '1'='1"},
		} {
			fleet, err := d.Fleet(d.t.Context(), f)
			d.must(err)
			var got []string
			for _, s := range fleet.Servers {
				got = append(got, s.Server)
			}
			if strings.Join(got, " ") != want {
				d.t.Errorf("%+v lists %v, want %s", f, got, want)
			}
			if f.Search == "" && fleet.States != (Tally{1, 1, 1, 1}) {
				d.t.Errorf("%+v counts %+v", f, fleet.States)
			}
		}
	})
}
