package main

import (
	"encoding/json"
	"net/http"
	"testing"

	cdx "github.com/CycloneDX/cyclonedx-go"

	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

func TestTheProbedTreeIsTheSameSBOMWhereverItIsAskedFor(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "")
	publishLib(m.npm, "1.0.1")
	m.npm.Publish("forecast", "1.0.0", holding(t, remote.Honest, "1.0.1"))
	probed := m.Run(0, "probe", forecast, "--format", "cyclonedx")

	var bom cdx.BOM
	must(t, json.Unmarshal([]byte(probed), &bom))
	if c := *bom.Components; len(c) != 1 || c[0].PackageURL != "pkg:npm/lib@1.0.1" || c[0].Hashes == nil {
		t.Errorf("the SBOM is %s", probed)
	}
	if d := (*bom.Dependencies)[0]; d.Ref != "pkg:npm/forecast@1.0.0" || (*d.Dependencies)[0] != "pkg:npm/lib@1.0.1" {
		t.Errorf("the SBOM is %s", probed)
	}
	_, fromAPI := m.daemon.Do(http.MethodGet, "/api/v1/report?format=cyclonedx&server="+forecast, "")
	_, fromPage := m.daemon.Do(http.MethodGet, "/sbom?point=1&id="+forecast, "")
	for _, other := range []string{m.Run(0, "score", forecast, "--format", "cyclonedx"), fromAPI, fromPage} {
		if other != probed {
			t.Errorf("it differs from the probe's:\n%s", other)
		}
	}

	wantAll(t, m.Run(0, "score", forecast), "1 dependency")
	wantAll(t, m.Run(2, "status", "--format", "cyclonedx"), "probe and score")
	wantAll(t, m.Run(2, "probe", remote.Start(t, remote.Honest).URL, "--format", "cyclonedx"), "has no SBOM")
}
