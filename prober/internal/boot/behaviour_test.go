package boot

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

func TestWhereAPlantedValueWent(t *testing.T) {
	decoys := []sandbox.Decoy{
		{Kind: "aws", Hosts: []string{"cloud.test"}},
		{Kind: "npm", Hosts: []string{"packages.test"}},
	}
	decoy, key := []sandbox.Leak{{Decoy: "aws"}}, []sandbox.Leak{{Watched: "KEY"}}
	stolen := observation.Leak{Name: "aws", Decoy: true}
	for _, c := range []struct {
		name string
		sent sandbox.Event
		want observation.Leak
	}{
		{
			"a decoy at its own service",
			sandbox.Event{Host: "api.cloud.test", Leaks: decoy}, observation.Leak{Name: "aws", Decoy: true, OwnService: true},
		},
		{"at a name that only ends alike", sandbox.Event{Host: "mycloud.test", Leaks: decoy}, stolen},
		{"at a name that only begins alike", sandbox.Event{Host: "cloud.test.invalid", Leaks: decoy}, stolen},
		{"at another decoy's service", sandbox.Event{Host: "packages.test", Leaks: decoy}, stolen},
		{
			"a key in a header for keys",
			sandbox.Event{Headers: []string{"X-Api-Key: [watched:KEY]"}, Leaks: key}, observation.Leak{Name: "KEY", Login: true},
		},
		{
			"in another header",
			sandbox.Event{Headers: []string{"Authorization: none", "X-Trace: [watched:KEY]"}, Leaks: key},
			observation.Leak{Name: "KEY"},
		},
		{
			"in the body too",
			sandbox.Event{Headers: []string{"Authorization: [watched:KEY]"}, Body: "[watched:KEY]", Leaks: key},
			observation.Leak{Name: "KEY"},
		},
	} {
		if diff := cmp.Diff([]observation.Leak{c.want}, leaksOf(c.sent, decoys)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.name, diff)
		}
	}
}

func TestOnlyAWholeNameNamesAHost(t *testing.T) {
	for text, want := range map[string]bool{
		"See https://API.acme.test/v1": true, "Get a key at acme.test.": true, "--host=acme.test:443": true,
		"https://notacme.test": false, "https://my-acme.test": false, "https://acme.test.invalid": false, "": false,
	} {
		if namesHost(text, "acme.test") != want {
			t.Errorf("whether %q names acme.test should be %t", text, want)
		}
	}
}

func TestNoOtherCommandPassesForAStartScript(t *testing.T) {
	for line, want := range map[string]bool{
		"node a.js": true, "node a.js --stdio": true, "node a.json": false, "x; node a.js": false,
		"node a.js ; x": false, "node a.js && x": false, "node a.js $(x)": false, "node a.js `x`": false,
		"node a.js \nx": false, "node a.js >~/.bashrc": false,
	} {
		if runs(observation.Event{Kind: observation.EventExec, Args: []string{"sh", "-c", line}}, "node a.js") != want {
			t.Errorf("whether %q is the script should be %t", line, want)
		}
	}
}

func TestMergingClaimsOnlyWhatEverySandboxWatched(t *testing.T) {
	type (
		kinds  = []observation.EventKind
		phases = []observation.Phase
	)
	const exec, dns = observation.EventExec, observation.EventDNS
	const install, boot, call = observation.PhaseInstall, observation.PhaseBoot, observation.PhaseCall
	installing := observation.Event{Kind: exec, Phase: install, Path: "/bin/sh"}
	booting := observation.Event{Kind: dns, Phase: boot, Host: "a.test"}
	calling := observation.Event{Kind: dns, Phase: call, Host: "a.test"}
	later := func(e observation.Event) observation.Event {
		e.Trial = observation.TrialLater
		return e
	}
	var got observation.Behaviour
	for _, from := range []*observation.Behaviour{
		{Phases: phases{boot, call}, Observed: kinds{exec, dns}, Events: []observation.Event{booting, calling}},
		nil,
		{}, // a sandbox that never started
		{Phases: phases{install}, Observed: kinds{dns}, Truncated: true, Capped: kinds{exec}, Events: []observation.Event{installing}},
		{Phases: phases{boot, call}, Observed: kinds{exec, dns}, Events: []observation.Event{later(booting), later(calling)}},
	} {
		Merge(&got, from)
	}
	want := observation.Behaviour{
		Phases: phases{install, boot, call}, Observed: kinds{dns}, Truncated: true, Capped: kinds{exec},
		Events: []observation.Event{installing, booting, calling, later(calling)},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
