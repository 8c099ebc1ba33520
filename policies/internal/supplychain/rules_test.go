package supplychain

import (
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/ruletest"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

type pkg = observation.Package

var now = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

func published(p pkg) *observation.Observation {
	p.Ecosystem, p.Unpacked = observation.NPM, true
	return &observation.Observation{Kind: observation.KindPackage, ObservedAt: now, Package: &p}
}

func listed(p pkg, status string) *observation.Observation {
	o := published(p)
	o.Registry = &observation.RegistryEntry{Name: "test.acme/notes", Listed: true, Status: status}
	return o
}

func advised(a observation.Advisory) *observation.Observation {
	return published(pkg{Advisories: &observation.Advisories{Found: []observation.Advisory{a}}})
}

func attested(status observation.ProvenanceStatus, from string) *observation.Observation {
	return published(
		pkg{
			Repository: "git+ssh://git@code.test/Acme/notes.git",
			Provenance: &observation.Provenance{Status: status, Repository: from},
		},
	)
}

// bundled offers the tools read and write.
func bundled(t *testing.T, declared ...string) *observation.Observation {
	o := published(pkg{DeclaredTools: declared})
	o.Listings = ruletest.List(t, `{"tools": [{"name": "read"}, {"name": "write"}]}`).Listings
	return o
}

func TestRules(t *testing.T) {
	var cases []ruletest.Case
	add := func(id, name string, o *observation.Observation, want rule.Severity) {
		cases = append(cases, ruletest.Case{Rule: "supply." + id, Name: name, Given: o, Want: want})
	}
	add("malware", "reported", advised(observation.Advisory{Malware: true}), rule.Critical)
	add("malware", "a mere flaw", advised(observation.Advisory{Severity: "critical"}), ruletest.Clear)
	add("malware", "database down", published(pkg{}), ruletest.NotObserved)
	add("advisory", "serious", advised(observation.Advisory{Severity: "critical"}), rule.Medium)
	add("advisory", "unrated", advised(observation.Advisory{}), rule.Low)
	add("advisory", "none", published(pkg{Advisories: &observation.Advisories{}}), ruletest.Clear)
	add("namespace", "proved", listed(pkg{RegistryName: "test.acme/notes"}, ""), ruletest.Clear)
	add("namespace", "another's package", listed(pkg{RegistryName: "test.other/notes"}, ""), rule.Medium)
	add("namespace", "claimed, not looked up", published(pkg{RegistryName: "test.acme/notes"}), ruletest.NotObserved)
	add("namespace", "no claim", published(pkg{}), ruletest.NotApplicable)
	add("repository", "none", published(pkg{}), rule.Low)
	add("repository", "linked", published(pkg{Repository: "https://code.test/a/b"}), ruletest.Clear)
	add("single-maintainer", "one", published(pkg{Maintainers: []string{"a"}}), rule.Low)
	add("single-maintainer", "two", published(pkg{Maintainers: []string{"a", "b"}}), ruletest.Clear)
	add("single-maintainer", "omitted by a mirror", published(pkg{}), ruletest.NotObserved)
	add("single-maintainer", "local", published(pkg{Local: true}), ruletest.NotApplicable)
	add("young-package", "29 days", published(pkg{FirstPublishedAt: now.AddDate(0, 0, -29)}), rule.Low)
	add("young-package", "30 days", published(pkg{FirstPublishedAt: now.AddDate(0, 0, -30)}), ruletest.Clear)
	add(
		"install-script",
		"its own",
		published(pkg{InstallScripts: []observation.Script{{Name: "postinstall", Command: "node x"}}}),
		rule.Low,
	)
	add(
		"install-script",
		"a dependency's",
		published(pkg{Dependencies: []observation.Dependency{{Name: "a", InstallScript: true}}}),
		rule.Info,
	)
	add("install-script", "none", published(pkg{}), ruletest.Clear)
	add("undeclared-tool", "one more", bundled(t, "read"), rule.Medium)
	add("undeclared-tool", "one fewer", bundled(t, "read", "write", "list"), rule.Info)
	add("undeclared-tool", "as declared", bundled(t, "write", "read"), ruletest.Clear)
	add("undeclared-tool", "none declared", bundled(t), ruletest.NotApplicable)
	add("undeclared-tool", "never listed", published(pkg{DeclaredTools: []string{"read"}}), ruletest.NotObserved)
	add("deprecated", "release", published(pkg{Deprecated: "use another"}), rule.Low)
	add("deprecated", "deleted entry", listed(pkg{}, "deleted"), rule.Medium)
	add("deprecated", "active", listed(pkg{}, "active"), ruletest.Clear)
	add("provenance", "verified", attested(observation.ProvenanceVerified, "https://code.test/acme/notes"), ruletest.Clear)
	add(
		"provenance",
		"built elsewhere",
		attested(observation.ProvenanceVerified, "https://code.test/other/notes"),
		rule.Low,
	)
	add("provenance", "invalid", attested(observation.ProvenanceInvalid, ""), rule.Medium)
	add("provenance", "unverified", attested(observation.ProvenanceUnverified, ""), rule.Info)
	for _, name := range []string{
		"@modelcontextprotocoll/server-memory", "@model-context-protocol/server-github", "modelcontextprotocol-server-memory",
		"@modelcontextprotocol-official/server-slack", "@p1aywright/mcp", "chrome-devtool-mcp", "tavily-rncp", "firecrawl-mpc", "tavilymcp",
	} {
		add("typosquat", name, published(pkg{Name: name}), rule.Medium)
	}
	for _, name := range []string{
		"@modelcontextprotocol/server-gitlab", "@modelcontextprotocol/server-new", "@acme/server-memory", "@acme/mcp", "@acme/tavily-mcp",
		"playwright-mcp", "tavily-mcp", "nx-mcp", "eva-mcp-server", "vue-devtools-mcp", "nuxt-devtools-mcp", "nest-devtools-mcp",
	} {
		add("typosquat", name, published(pkg{Name: name}), ruletest.Clear)
	}
	lasting := func(name, repository string, days int) *observation.Observation {
		return published(
			pkg{
				Name:             name,
				Repository:       "https://code.test/a/" + repository + ".git",
				FirstPublishedAt: now.AddDate(0, 0, -days),
			},
		)
	}
	add("typosquat", "established", lasting("naxt-devtools-mcp", "naxt-devtools-mcp", 400), rule.Low)
	add("typosquat", "young", lasting("naxt-devtools-mcp", "naxt-devtools-mcp", 40), rule.Medium)
	add("typosquat", "another's repository", lasting("naxt-devtools-mcp", "next-devtools-mcp", 400), rule.Medium)
	add("typosquat", "an old look-alike", lasting("next-devt0ols-mcp", "next-devt0ols-mcp", 400), rule.Medium)
	addInstallerCases(add)
	ruletest.Check(t, Rules(), append(cases, signCases()...))
}

func TestPendingWithoutPackageOrEntry(t *testing.T) {
	for _, kind := range []observation.Kind{observation.KindList, observation.KindRemote} {
		missing := 0
		for _, r := range Rules() {
			switch outcome, _ := ruletest.Run(t, Rules(), r.ID, &observation.Observation{Kind: kind}); outcome.Status {
			case rule.Ran:
				t.Errorf("%s ran on a bare %s", r.ID, kind)
			case rule.NotObserved:
				missing++
			}
		}
		if missing == 0 {
			t.Errorf("the check is not applicable to a %s, but should be pending", kind)
		}
	}
}
