package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// minified returns 10 MB of code on one line. One seed gives its short names, and the other all the rest.
func minified(names, content uint64) string {
	name, word := rand.New(rand.NewPCG(names, 1)), rand.New(rand.NewPCG(content, 2))
	var b strings.Builder
	for range 81_000 {
		fmt.Fprintf(&b, `function f%02[1]x(x%[2]x){if(!x%[2]x.field%[3]d)throw new Error("bad %[3]d");`+
			`for(let e of x%[2]x.items)f%02[1]x(e,%[3]d);return x%[2]x.value%[3]d}`, name.IntN(256), name.IntN(16), 1e5+word.IntN(9e5))
	}
	return b.String()
}

// BenchmarkDiffOfBundles measures the whole command on two stored releases.
func BenchmarkDiffOfBundles(b *testing.B) {
	registry := npmregistry.New(b)
	host := program.NewHost(b, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	first := minified(1, 1)
	releases := []struct{ name, bundle string }{
		{"first", first},
		{"edited", strings.Replace(first, "}function", "}send();function", 3) + "send();"},
		{"renamed", minified(2, 1)},
		{"unrelated", minified(3, 3)},
	}
	for i, r := range releases {
		files := fixture.Script(b, `require("./serve").serve(`+remote.Honest+`);`)
		files["examples/bundle.js"] = r.bundle // where it is kept, and the probe need not parse it
		registry.Publish("bundled", fmt.Sprint("1.0.", i), files)
		printed[policies.Report](b, host, "probe", "npm:bundled")
		if i == 0 {
			continue
		}
		b.Run(r.name, func(b *testing.B) {
			var seconds, peak float64
			for b.Loop() {
				cmd := host.Command("diff", "npm:bundled@1.0.0", fmt.Sprint("npm:bundled@1.0.", i), "--code")
				out, err := cmd.Output()
				if err != nil || !strings.Contains(string(out), "long lines broken up") {
					b.Fatalf("%v\n%.2000s", err, out)
				}
				seconds += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
				peak = max(peak, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
			}
			b.ReportMetric(seconds/float64(b.N), "cpu-s/op")
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(float64(len(r.bundle))/1e6, "MB")
		})
	}
}
