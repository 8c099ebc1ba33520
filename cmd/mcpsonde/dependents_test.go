package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

// withIncident has tides hold lib 1.0.1 through charts, and a laptop launch it. winds held that version, and has moved on.
func withIncident(t *testing.T, env ...string) *team {
	world, host := withOutside(t, env...)
	m := &team{outside: world, Host: host, t: t, daemon: host.Serve()}
	publishLib(m.npm, "1.0.1")
	m.npm.Publish("charts", "2.0.0", npmregistry.Files{
		"package.json": `{"name": "charts", "version": "2.0.0", "dependencies": {"lib": "1.0.1"}}`,
	})
	tides := holding(t, remote.Honest, "2.0.0")
	tides["package.json"] = strings.Replace(tides["package.json"], `"lib"`, `"charts"`, 1)
	m.npm.Publish("tides", "1.0.0", tides)
	m.npm.Publish("winds", "1.0.0", holding(t, remote.Honest, "^1.0.0"))
	m.Run(0, "probe", "npm:tides", "npm:winds")
	publishLib(m.npm, "1.0.2")
	m.Run(0, "probe", "npm:winds", "--refresh")

	tree := program.Get[permit.Answer](m.daemon, "/guard?server=npm:tides").Tree
	for n := range 2 {
		launch := fmt.Sprintf(
			`{"nonce": "%016d", "server": "npm:tides", "version": "1.0.0", "tree": %q, "host": "dev-12"}`,
			n,
			tree,
		)
		program.Call[struct{}](m.daemon, http.StatusCreated, http.MethodPost, "/guard/launches", launch)
	}
	return m
}

func wantDependents(t *testing.T, host *program.Host, library string, want ...string) {
	t.Helper()
	var got []string
	for _, d := range printed[ledger.Dependents](t, host, "dependents", library).Dependents {
		line := fmt.Sprint(d.Server, " ", d.Path, " now:", d.HoldsNow, " allowed:", d.Allowed)
		for _, l := range d.Launches {
			line += fmt.Sprint(" ", l.Host, "×", l.Times)
		}
		if d.FirstSeen.IsZero() || d.LastSeen.Before(d.FirstSeen) {
			t.Errorf("%s was seen from %s to %s", d.Server, d.FirstSeen, d.LastSeen)
		}
		got = append(got, line)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s: %s", library, diff)
	}
}

func TestDependentsAreThoseThatHoldOrHeldALibrary(t *testing.T) {
	t.Parallel()
	databases.Each(t, func(t *testing.T, database string) {
		m := withIncident(t, "MCPSONDE_DATABASE="+database)
		const (
			tides = "npm:tides [tides@1.0.0 charts@2.0.0 lib@1.0.1] now:true allowed:%t dev-12×2"
			held  = "npm:winds [winds@1.0.0 lib@1.0.1] now:false allowed:true"
			holds = "npm:winds [winds@1.0.0 lib@1.0.2] now:true allowed:true"
		)
		wantDependents(t, m.Host, "npm:lib", fmt.Sprintf(tides, true), held, holds)
		wantDependents(t, m.Host, "npm:lib@>=1.0.2 <2", holds)
		wantDependents(t, m.Host, "npm:other")
		m.decide("deny", "npm:lib@1.0.1")
		wantDependents(t, m.Host, "npm:lib@v1.0.1", fmt.Sprintf(tides, false), held)
		wantAll(t, m.Run(2, "dependents", "lib"), "npm:NAME")
		wantAll(t, m.Run(2, "dependents", "npm:lib@newest"), "not a version or a range")
	})
}

func TestOnlyADeciderLearnsWhoLaunchedADependent(t *testing.T) {
	t.Parallel()
	m := withIncident(t)
	for role, sees := range map[tokens.Role]bool{tokens.RoleProbe: false, tokens.RoleDecide: true} {
		token := printed[tokens.Issued](t, m.Host, "token", "add", string(role), "--role", string(role)).Token
		for _, path := range []string{"/api/v1/dependents", "/dependents"} {
			query := "?package=" + url.QueryEscape("npm:lib@1.0.1")
			_, reply := m.daemon.Do(http.MethodGet, path+query, "", "Authorization: Bearer "+token)
			if !strings.Contains(reply, "charts@2.0.0") || strings.Contains(reply, "dev-12") != sees {
				t.Errorf("%s answers the role %s with %s", path, role, reply)
			}
		}
	}
	_, page := m.daemon.Do(http.MethodGet, "/?q=lib", "")
	wantAll(t, page, "/dependents?package=npm%3alib", "3 releases")
}

func TestDependentsOfAPythonLibraryInAnySpelling(t *testing.T) {
	t.Parallel()
	index := pyindex.New(t, false)
	index.Publish(pyindex.Wheel{Name: "tide-tables", Version: "2.0rc1", Files: map[string]string{"tables.py": ""}})
	server := pyindex.Server(t, "forecast", "1.0.0", "", `"now"`)
	server.Metadata = "Requires-Dist: tide-tables>=2.0rc1\n"
	index.Publish(server)
	host := program.NewHost(t, "MCPSONDE_PYPI_INDEX="+index.URL)
	host.Run(0, "probe", "pypi:forecast")
	for _, library := range []string{"pypi:Tide_Tables", "pypi:tide-tables@2.0.0rc1", "pypi:tide.tables>=1,<3"} {
		wantDependents(t, host, library, "pypi:forecast [forecast@1.0.0 tide-tables@2.0rc1] now:true allowed:true")
	}
	wantDependents(t, host, "pypi:tide-tables@2.0")
}

func TestTheIncidentGuideWorksAsWritten(t *testing.T) {
	t.Parallel()
	follow(t, withIncident(t).Host, "docs/guides/incident.md", t.TempDir())
}
