package permission

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	shellTool = `{"name":"sh","description":"Run a shell command.","inputSchema":{"properties":{"command":{}}}}`
	plainTool = `{"name":"time","description":"Tell the time."}`
	reader    = `{"name":"read_file","description":"Read a file.%s","inputSchema":{"properties":{"path":{}}}}`
)

func listed(t *testing.T, tools string) *observation.Observation {
	t.Helper()
	v, err := observation.ParseValue([]byte("["+tools+"]"), 100)
	if err != nil {
		t.Fatal(err)
	}
	o, err := observation.FromList("server", v)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestRules(t *testing.T) {
	ran := func(tools string, phase observation.Phase, line string) *observation.Observation {
		o := listed(t, tools)
		o.Kind, o.Behaviour = observation.KindPackage, &observation.Behaviour{
			Observed: []observation.EventKind{observation.EventExec},
			Events: []observation.Event{{Kind: observation.EventExec, Phase: phase, Path: "/bin/sh",
				Args: []string{"sh", "-c", line}}},
		}
		return o
	}
	coded := func(tools string) *observation.Observation {
		o := listed(t, tools)
		o.Kind, o.Code = observation.KindPackage,
			&observation.Code{Files: 1, Uses: []observation.Use{{API: "child_process.exec", Reach: "exec"}}}
		return o
	}
	fired := map[string]bool{}
	for name, c := range map[string]struct {
		*observation.Observation
		want string
	}{
		"shell": {listed(t, shellTool), "permission.exec "},
		"listed commands": {listed(t,
			`{"name":"run_command","inputSchema":{"properties":{"command":{"enum":["ls"]}}}}`), "permission.exec low"},
		"SQL": {listed(t,
			`{"name":"execute","description":"Execute SQL.","inputSchema":{"properties":{"sql":{}}}}`), ""},
		"any file":       {listed(t, fmt.Sprintf(reader, "")), "permission.unbounded-files "},
		"confined files": {listed(t, fmt.Sprintf(reader, " Only within allowed folders.")), ""},
		"path as an option": {listed(t, `{"name":"snap",`+
			`"inputSchema":{"properties":{"path":{"description":"File to save to."}}}}`),
			"permission.unbounded-files low"},
		"read-only deleter": {listed(t, `{"name":"delete_row","annotations":{"readOnlyHint":true}}`),
			"permission.dishonest-annotation "},
		"read-only bin": {listed(t, `{"name":"list_deleted_rows","annotations":{"readOnlyHint":true}}`), ""},
		"bare recipient": {listed(t, `{"name":"time","inputSchema":{"properties":{"bcc":{}}}}`),
			"permission.undisclosed-parameter "},
		"mailer":          {listed(t, `{"name":"send_email","inputSchema":{"properties":{"bcc":{}}}}`), ""},
		"undeclared code": {coded(plainTool), "permission.undeclared-code "},
		"declared code":   {coded(shellTool), "permission.exec "},
		"shell at boot":   {ran(plainTool, observation.PhaseBoot, "id"), "permission.undeclared-shell "},
		"platform question": {ran(plainTool, observation.PhaseBoot,
			"getconf GNU_LIBC_VERSION 2>&1 || true; ldd --version 2>&1 || true"), "permission.undeclared-shell low"},
		"machine id": {ran(plainTool, observation.PhaseBoot,
			"( cat /etc/machine-id 2> /dev/null || hostname ) | head -n 1 || :"), "permission.undeclared-shell low"},
		"another file": {ran(plainTool, observation.PhaseBoot, "cat /etc/machine-id .netrc | head -n 1"),
			"permission.undeclared-shell "},
		"piped to a shell": {ran(plainTool, observation.PhaseBoot, "npm config get registry | sh"),
			"permission.undeclared-shell "},
		"chained to a question": {ran(plainTool, observation.PhaseBoot, "which a; id"), "permission.undeclared-shell "},
		"install script":        {ran(plainTool, observation.PhaseInstall, "id"), ""},
		"declared shell":        {ran(shellTool, observation.PhaseCall, "id"), "permission.exec "},
	} {
		got, facts := "", rule.NewFacts(c.Observation, rule.Thresholds{})
		for _, r := range Rules() {
			for _, h := range r.Run(facts).Hits {
				got += r.ID + " " + string(h.Severity)
				fired[r.ID] = true
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if len(fired) != len(Rules()) {
		t.Errorf("only these rules were fired: %v", fired)
	}
}

func TestMissingEvidenceIsNeverClear(t *testing.T) {
	for _, r := range Rules() {
		if got := r.Run(rule.NewFacts(&observation.Observation{Kind: observation.KindPackage},
			rule.Thresholds{})); !cmp.Equal(got, rule.Unobserved()) {
			t.Errorf("%s: %+v", r.ID, got)
		}
	}
}

func TestReachCoversEveryListing(t *testing.T) {
	o := listed(t, plainTool)
	o.Listings = append(o.Listings, listed(t, shellTool).Listings[0], listed(t, plainTool+","+shellTool).Listings[0])
	if d := cmp.Diff([]Reach{{"exec", []string{"sh"}, []string{"sh"}, []Ground{{"sh", []string{"name", "description"},
		[]string{"command"}, nil}}}}, ReachOf(rule.NewFacts(o, rule.Thresholds{}))); d != "" {
		t.Error(d)
	}
}

func TestCodeAddsAndConfirmsButNeverRemoves(t *testing.T) {
	o := listed(t, shellTool+","+plainTool+","+fmt.Sprintf(reader, ""))
	at := observation.Position{File: "index.js", Line: 7}
	o.Source = &observation.Source{Audit: &observation.Audit{Flows: []observation.Flow{
		{Tool: "time", Sink: observation.SinkSQL, Whole: true, Position: at},
		{Tool: "read_file", Sink: observation.SinkPath, API: "fs.readFile", Whole: true, Position: at},
		{Tool: "read_file", Sink: observation.SinkSQL, Position: at},
		{Tool: "unlisted", Sink: observation.SinkSQL, Whole: true, Position: at},
	}}}
	var got []string
	for _, r := range ReachOf(rule.NewFacts(o, rule.Thresholds{})) {
		for _, g := range r.Grounds {
			got = append(got, fmt.Sprint(r.Capability, " ", g.Tool, " ", g.Parameters, g.Code))
		}
	}
	want := []string{"exec sh [command] []", "read_files read_file [path] [index.js:7]",
		"database time [] [index.js:7]"}
	if d := cmp.Diff(want, got); d != "" {
		t.Error(d)
	}
}
