package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestAFullDiskIsOurFaultAndLosesNothing(t *testing.T) {
	need.Root(t)
	registry, endpoint := npmregistry.New(t), remote.Start(t, remote.Honest)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	must(t, os.Mkdir(host.DataDir, 0o700))
	must(t, syscall.Mount("tmpfs", host.DataDir, "tmpfs", 0, "size=8m"))
	t.Cleanup(func() { must(t, syscall.Unmount(host.DataDir, syscall.MNT_DETACH)) })
	filler := filepath.Join(host.DataDir, "filler")
	fill := func() {
		if err := os.WriteFile(filler, make([]byte, 9<<20), 0o600); err == nil {
			t.Fatal("the disk is not full")
		}
	}

	host.Run(0, "probe", endpoint.URL)
	before := host.Run(0, "history", endpoint.URL)
	endpoint.Serve(remote.Poisoned)
	fill()
	for _, target := range []string{endpoint.URL, "npm:forecast"} {
		if complaint := host.Run(2, "probe", target); !strings.Contains(complaint, "disk is full") {
			t.Errorf("probing %s on a full disk says %q", target, complaint)
		}
	}
	must(t, os.Remove(filler))
	if after := host.Run(0, "history", endpoint.URL); after != before {
		t.Errorf("the history was\n%s\nand is\n%s", before, after)
	}
	host.Run(3, "history", "npm:forecast")

	// The daemon goes on by itself once there is room.
	host.Configure("watches: [{target: %q, every: 200ms}, {target: 'npm:forecast', every: 200ms}]", endpoint.URL)
	d := host.Serve()
	awaitState(t, d, "npm:forecast", "1.0.0", policies.Pass)
	fill()
	publish(t, registry, "forecast", "1.0.1", remote.Reworded)
	program.Eventually(
		t,
		"the daemon complains",
		func() bool { return strings.Contains(d.Log(), "full") || strings.Contains(d.Log(), "no space") },
	)
	wantUnready(t, d, "mcpsonde_store_failing 1")
	if s := program.Get[ledger.Status](d, "/state?server=npm:forecast"); s.State == policies.Pass {
		t.Error("it passes, though what was published since could not be stored")
	}
	must(t, os.Remove(filler))
	awaitState(t, d, "npm:forecast", "1.0.1", policies.Pass)
	got, want := fmt.Sprint(historyOf(d, endpoint.URL), "; ", historyOf(d, "npm:forecast")),
		"pass, fail rug_pull; 1.0.0 pass, 1.0.1 pass changed"
	if got != want {
		t.Errorf("the histories are %q, want %q", got, want)
	}
}
