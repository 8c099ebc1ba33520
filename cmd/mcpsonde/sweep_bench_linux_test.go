package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
)

// realTargets returns every release in the corpus and every listed Python server.
func realTargets(b *testing.B) (targets []string) {
	index, err := os.ReadFile("../../../shared/corpus/index.json")
	names, missing := os.ReadFile("../../../shared/real/pypi.txt")
	if err != nil || missing != nil {
		b.Skip("there is no ../shared/corpus and ../shared/real beside the checkout")
	}
	var entries []struct{ Package, Version string }
	must(b, json.Unmarshal(index, &entries))
	for _, e := range entries {
		targets = append(targets, "npm:"+e.Package+"@"+e.Version)
	}
	for name := range strings.FieldsSeq(string(names)) {
		targets = append(targets, "pypi:"+name)
	}
	return targets
}

// BenchmarkSweep has a daemon with an empty cache probe real packages deeply, as it does for a watch.
func BenchmarkSweep(b *testing.B) {
	const bound = 2 << 30
	targets, host := realTargets(b), onRealRegistries(b)
	host.Configure("workers: 2\nretention: {cache_bytes: %d}", bound)
	d, began := host.Serve(), time.Now()
	var pending []int64
	for _, target := range targets {
		pending = append(pending, post(d, target).ID)
	}
	var memory, disk, graded float64
	for len(pending) > 0 {
		time.Sleep(10 * time.Second)
		memory, disk = max(memory, residentMiB(b, d)), max(disk, diskMiB(b, filepath.Join(host.DataDir, "cache")))
		pending = slices.DeleteFunc(pending, func(id int64) bool {
			job := program.Get[store.Job](d, fmt.Sprint("/probes/", id))
			if job.Error != "" {
				b.Errorf("%s: %s", job.Server, job.Error)
			} else if job.Result != nil && job.Result.Grade != nil {
				graded++
			}
			return job.Error != "" || !job.FinishedAt.IsZero()
		})
	}
	b.ReportMetric(float64(len(targets)), "probes")
	b.ReportMetric(graded, "graded")
	b.ReportMetric(float64(len(targets))/time.Since(began).Hours(), "probes/hour")
	b.ReportMetric(memory, "peak-MiB")
	b.ReportMetric(disk, "peak-disk-MiB")
	time.Sleep(70 * time.Second) // for the next pruning
	b.ReportMetric(diskMiB(b, filepath.Join(host.DataDir, "cache")), "last-disk-MiB")
}

// diskMiB counts a file with many links once.
func diskMiB(b *testing.B, dir string) (size float64) {
	out, _ := exec.Command("du", "--summarize", "--block-size=1M", dir).Output() // files come and go as it counts
	_, err := fmt.Sscan(string(out), &size)
	must(b, err)
	return size
}
