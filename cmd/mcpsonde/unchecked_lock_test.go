package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

// holding returns the files of a server that lists tools and depends on a range of the package lib.
func holding(t *testing.T, tools, libRange string) npmregistry.Files {
	files := fixture.Script(t, `require("./serve").serve(`+tools+`);`)
	files["package.json"] = `{"name": "holder", "version": "1.0.0", "bin": "server.js",
		"dependencies": {"lib": "` + libRange + `"}}`
	return files
}

func publishLib(registry *npmregistry.Registry, version string) {
	registry.Publish("lib", version, npmregistry.Files{"index.js": ""})
}

// said runs a command that must exit with a status, and returns all that it printed.
func said(t *testing.T, host *program.Host, status int, args ...string) string {
	t.Helper()
	cmd := host.Command(args...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		t.Fatalf("mcpsonde %q: %v, want status %d\n%s", args, err, status, out)
	}
	return string(out)
}

func TestLockAndCheckNeedOSVsAnswer(t *testing.T) {
	t.Parallel()
	world, host := withOutside(t)
	file := "--file=" + filepath.Join(t.TempDir(), "mcpsonde.lock")
	publish(t, world.npm, "forecast", "1.0.0", remote.Honest)
	world.osv.SetDown(true)
	wantAll(t, said(t, host, 3, "lock", file, forecast), "not locked", "OSV", "osv_dump", "--offline")
	wantAll(t, host.Run(2, "check", file), "no lock file")

	host.Run(0, "lock", file, forecast, "--offline")
	for _, format := range []string{"text", "json", "markdown", "sarif"} {
		wantAll(t, host.Run(3, "check", file, "--format", format), "unchecked", "a copy of OSV", "--offline")
	}
	host.Run(0, "check", file, "--offline")
	dump := fixture.Write(t, map[string]string{
		"MAL-9.json": `{"id": "MAL-9", "affected": [{"package": {"ecosystem": "npm", "name": "other"}}]}`,
	})
	host.Configure("osv_dump: %q", dump)
	host.Run(0, "check", file)

	host.Configure("")
	publish(t, world.npm, "forecast", "1.0.1", remote.Poisoned)
	host.Run(1, "check", file)
	host.Run(1, "lock", file)
	host.Run(3, "lock", file, "--accept-findings")

	publishLib(world.npm, "1.0.0")
	host.Run(0, "lock", file, fixture.Write(t, holding(t, remote.Honest, "1.0.0")))
}

func TestOnlyAPackageThatWasCheckedForMalwareCanGetAnA(t *testing.T) {
	t.Parallel()
	world, host := withOutside(t)
	publishLib(world.npm, "1.0.0")
	files := holding(t, remote.Honest, "1.0.0")
	for _, name := range []string{"answered", "withheld", "offline", "unanswered"} {
		world.npm.Publish(name, "1.0.0", files)
	}
	wantCeiling := func(want bool, args ...string) {
		t.Helper()
		r := wantProbe(t, host, policies.Pass, args...)
		held := false
		for _, c := range r.Ceilings {
			held = held || c == policies.Ceiling{Cause: "no check for malware", Limit: 89}
		}
		if held != want || held && *r.Score > 89 {
			t.Errorf("%s scores %d, under the ceilings %+v", args[0], *r.Score, r.Ceilings)
		}
	}
	host.Configure("private_packages: [withheld]")
	wantCeiling(false, "npm:answered")
	wantCeiling(true, "npm:withheld")
	wantCeiling(true, "npm:offline", "--offline")
	wantCeiling(false, fixture.Write(t, files), "--offline")
	world.osv.SetDown(true)
	wantCeiling(true, "npm:unanswered")

	policy := filepath.Join(t.TempDir(), "policy.yaml")
	must(t, os.WriteFile(policy, []byte("unchecked_ceiling: 50"), 0o600))
	if r := printed[policies.Report](t, host, "score", "npm:offline", "--policy-file", policy); *r.Score > 50 {
		t.Errorf("under a lower ceiling it scores %d", *r.Score)
	}
}
