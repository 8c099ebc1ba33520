package prober_test

import (
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// spellings holds, under each id, other ways to write that server. No two ids are one server.
var spellings = map[string][]string{
	"oci:mcp/x": {
		"oci:docker.io/mcp/x", "oci:index.docker.io/mcp/x", "oci:registry-1.docker.io/mcp/x", "oci:Docker.IO:443/mcp/x",
	},
	"oci:node":                    {"oci:library/node", "oci:docker.io/node", "oci:docker.io/library/node"},
	"oci:library/a/b":             {"oci:docker.io/library/a/b"},
	"oci:images.test/x":           {"oci:Images.Test/x", "oci:images.test:443/x", "oci:images.test./x"},
	"oci:docker.io/images.test/x": {"oci:index.docker.io/images.test/x"},
	"oci:images.test/library/x":   nil,
	"oci:images.test:5000/x":      {"oci:IMAGES.test:5000/x"},
	"oci:mcp:443/x":               {"oci:MCP:443/x"},
	"oci:localhost:443/x":         nil,
	"https://a.test/mcp": {
		"HTTPS://A.Test/mcp", "https://a.test:443/mcp", "https://a.test:0443/mcp", "https://a.test:/mcp",
		"https://a.test./mcp", "https://a.test/%6dcp", "https://a.test/x/../mcp", "https://a.test/./mcp",
		"https://a.test/%2e%2E/mcp", "https://a.test/mcp?", "https://a.test/mcp#top", "https://a.test/mcp?%74oken=abc",
	},
	"https://a.test/mcp/":           {"https://a.test/mcp/.", "https://a.test/mcp/x/.."},
	"https://a.test//mcp":           nil,
	"https://a.test/MCP":            nil,
	"http://a.test/mcp":             {"http://a.test:80/mcp"},
	"http://a.test:443/mcp":         nil,
	"https://a.test":                {"https://a.test/", "https://a.test:443/?token=x", "https://a.test/x/.."},
	"https://a.test/?v=a%2Fb":       {"https://a.test?v=a%2fb", "https://a.test/?%76=%61%2Fb"},
	"https://a.test/a%2Fb":          {"https://a.test/a%2fb"},
	"https://a.test/a/b":            nil,
	"https://a.test/%C3%A9":         {"https://a.test/é", "https://a.test/%c3%a9"},
	"https://xn--bcher-kva.test/a":  {"https://Bücher.test/a"},
	"https://under_score.test/a":    {"https://Under_Score.test./a"},
	"http://[2001:db8::1]:8080/mcp": {"http://[2001:DB8:0:0:0:0:0:1]:8080/mcp"},
	"npm:tides":                     {"NPM:tides"},
	"npm:Tides":                     nil,
	"pypi:some-tool+other":          {"pypi:Some_Tool+Other"},
}

func TestSpellingsOfOneServerHaveOneID(t *testing.T) {
	for id, others := range spellings {
		for _, text := range append(others, id) {
			target, err := prober.ParseTarget(text)
			if err != nil || target.Server() != id || prober.CanonicalServer(text) != id {
				t.Errorf("%s is %s, and as a stored id %s; want %s (%v)",
					text, target.Server(), prober.CanonicalServer(text), id, err)
			}
		}
	}
}

func TestATargetKeepsItsSpelling(t *testing.T) {
	for _, text := range []string{"oci:docker.io/library/node:22", "https://a.test.:443/x/../%6dcp", "https://a.test/"} {
		if target, err := prober.ParseTarget(text); err != nil || target.String() != text {
			t.Errorf("%s reads back as %s, %v", text, target, err)
		}
	}
}

func TestWhatIsNoPublishedIDIsNotRenamed(t *testing.T) {
	for _, id := range []string{"", "local:Docker.io/x", "tools.json", ".", "npm", "npm:../x", "oci:library/node:22"} {
		if got := prober.CanonicalServer(id); got != id {
			t.Errorf("%q became %q", id, got)
		}
	}
}

func TestPackageServer(t *testing.T) {
	for e, want := range map[observation.Ecosystem]string{
		observation.NPM: "npm:Some_Lib.js", observation.PyPI: "pypi:some-lib-js", observation.OCI: "",
	} {
		if got := prober.PackageServer(e, "Some_Lib.js"); got != want {
			t.Errorf("in %s it is %q, want %q", e, got, want)
		}
	}
}

// An id is read again wherever it is typed or stored, and must then name the same server.
func FuzzAnIDIsItsOwnID(f *testing.F) {
	for _, others := range spellings {
		for _, text := range others {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, err := prober.ParseTarget(text)
		id := target.Server()
		if again := prober.CanonicalServer(id); err == nil && again != id && id == strings.TrimSpace(id) {
			t.Errorf("%q is %q, and then %q", text, id, again)
		}
	})
}
