package main

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// listedServers returns the targets that ../shared/real names, in one file for each ecosystem.
func listedServers(b *testing.B) (targets []string) {
	for _, ecosystem := range []string{"npm", "pypi"} {
		names, err := os.ReadFile("../../../shared/real/" + ecosystem + ".txt")
		if err != nil {
			b.Skip("there is no ../shared/real beside the checkout")
		}
		for name := range strings.FieldsSeq(string(names)) {
			targets = append(targets, ecosystem+":"+name)
		}
	}
	return targets
}

// BenchmarkSweep has a daemon with an empty cache probe real packages deeply, as it does
// for a watch. It prints each server's state, and the cause if it did not list its tools.
func BenchmarkSweep(b *testing.B) {
	const bound = 2 << 30
	targets, host := listedServers(b), onRealRegistries(b)
	host.Configure("workers: 2\nretention: {cache_bytes: %d}", bound)
	d, began, cache := host.Serve(), time.Now(), filepath.Join(host.DataDir, "cache")
	var pending []int64
	for _, target := range targets {
		pending = append(pending, post(d, target).ID)
	}
	var memory, disk float64
	listed, probed := map[string]float64{}, map[string]float64{}
	for len(pending) > 0 {
		time.Sleep(5 * time.Second)
		memory, disk = max(memory, residentMiB(b, d)), max(disk, diskMiB(b, cache))
		pending = slices.DeleteFunc(pending, func(id int64) bool {
			job := program.Get[store.Job](d, fmt.Sprint("/probes/", id))
			if job.Error == "" && job.FinishedAt.IsZero() {
				return false
			}
			state, cause, alarms := outcomeOf(d, job)
			ecosystem, _, _ := strings.Cut(job.Server, ":")
			probed[ecosystem]++
			if cause == "" {
				listed[ecosystem]++
			}
			// A benchmark's log is cut short after ten lines.
			fmt.Printf("%4.0f s  %-48s %-12s %.200s\n", time.Since(began).Seconds(), job.Server, state, cmp.Or(cause, "listed"))
			for _, f := range alarms {
				fmt.Printf("          %s %s: %.300s\n", f.Severity, f.Rule, fmt.Sprint(f.Message, " ", f.Evidence))
			}
			return true
		})
	}
	b.ReportMetric(float64(len(targets))/time.Since(began).Hours(), "probes/hour")
	for ecosystem := range probed {
		b.ReportMetric(probed[ecosystem], ecosystem+"-probed")
		b.ReportMetric(listed[ecosystem], ecosystem+"-listed")
	}
	b.ReportMetric(memory, "peak-MiB")
	b.ReportMetric(disk, "peak-disk-MiB")
	b.ReportMetric(diskMiB(b, cache), "last-disk-MiB")
}

// outcomeOf returns the state that a job left its server in, why it did not list its tools or "", and
// the findings that fail it or allege an injection.
func outcomeOf(d *program.Daemon, job store.Job) (state, cause string, alarms []policies.Finding) {
	if job.Result == nil {
		return "error", cmp.Or(job.Error, "no result"), nil
	}
	report := program.Get[policies.Report](d, "/report?server="+url.QueryEscape(job.Result.Server))
	// These two are said of a server that did list.
	if r := report.Reason; r != nil && r.Code != observation.LowCoverage && r.Code != observation.Unchecked {
		cause = fmt.Sprintf("%s: %s", r.Code, strings.Join(strings.Fields(r.Message), " "))
	}
	for _, f := range report.Findings {
		injection := strings.HasPrefix(f.Rule, "injection.") && f.Severity.AtLeast(policies.Medium)
		if injection || f.Severity.AtLeast(policies.High) {
			alarms = append(alarms, f)
		}
	}
	return string(job.Result.State), cause, alarms
}

// diskMiB counts a file with many links once.
func diskMiB(b *testing.B, dir string) (size float64) {
	// du gives up, and prints nothing, if a folder is moved while it is inside.
	program.Eventually(b, "du has counted the cache", func() bool {
		out, _ := exec.Command("du", "--summarize", "--block-size=1M", dir).Output()
		_, err := fmt.Sscan(string(out), &size)
		return err == nil
	})
	return size
}
