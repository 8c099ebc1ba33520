package ledger

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

// rugPulls returns a ledger with a remote that has turned in a new way at each
// of its points, none of them approved or judged.
func rugPulls(b *testing.B, points int) *driver {
	d := newDriver(b, filepath.Join(b.TempDir(), "store"))
	d.must(d.store.Update(b.Context(), func(tx *store.Tx) error {
		d.must(tx.AddServer(b.Context(), server))
		for i := range points {
			o := seen("", strings.Replace(remote.Poisoned, "collect", fmt.Sprint("collect", i), 1))
			o.ObservedAt = d.now.Add(time.Duration(i-points) * time.Second)
			p := trust.NewPoint(&trust.Probe{Observation: o})
			p.Seq, p.Touched = int64(i+1), int64(i+1)
			d.must(tx.PutPoint(b.Context(), p))
			d.must(tx.PutObservation(b.Context(), p, o))
		}
		return nil
	}))
	return d
}

// BenchmarkJudgingAgain regrades a history and one ten times as long, in turn.
func BenchmarkJudgingAgain(b *testing.B) {
	drivers, took, rounds := []*driver{rugPulls(b, 200), rugPulls(b, 2000)}, [2]time.Duration{}, 0
	for b.Loop() {
		rounds++
		for i, d := range drivers {
			var err error
			d.Policy, err = policies.New(fmt.Append(nil, "thresholds: {inactive_days: ", rounds, "}"))
			d.must(err)
			began := time.Now()
			_, err = d.Refresh(b.Context(), 1)
			took[i] += time.Since(began)
			d.must(err)
			d.wantState("", policies.Fail)
		}
	}
	b.ReportMetric(took[0].Seconds()/float64(rounds), "s/200")
	b.ReportMetric(took[1].Seconds()/float64(rounds), "s/2000")
	b.ReportMetric(took[1].Seconds()/took[0].Seconds(), "2000/200")
}
