package trust_test

import (
	"fmt"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// BenchmarkDenyingALibrary times the denial of a library that 1,000 servers install, with
// their new answers and their alerts.
func BenchmarkDenyingALibrary(b *testing.B) {
	const holders = 1000
	w := newWorld(b, databases.SQLite(b), 1)
	var last *release
	for i := range holders {
		last = w.publish(fmt.Sprint("npm:server-", i), "1.0.0", honest, "1.0.1")
		w.probe(last, false)
	}
	for b.Loop() {
		denial := w.deny(trust.Ref{Server: library, Version: "1.0.1"})
		b.StopTimer()
		w.want(last.Ref, false, trust.WhyDenied)
		w.revoke(denial)
		w.want(last.Ref, true)
		b.StartTimer()
	}
}
