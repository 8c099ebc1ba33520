package prober_test

import (
	"encoding/base64"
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

func TestOnlyAnIDInTheAddressMakesAnotherRecipe(t *testing.T) {
	recipe := func(form, value string) observation.Recipe {
		target, err := prober.ParseTarget(strings.Replace(form, "VALUE", value, 1))
		if err != nil {
			t.Fatal(err)
		}
		return prober.Request{Target: target}.Recipe()
	}
	const one, other = "q7RwZk9Lm4Tb2XcV8nHs5JdY", "f3GaUe6PiO1Kq7RwZk9Lm4Tb"
	for _, form := range []string{"https://a.test/s/VALUE/mcp", "https://a.test/mcp?space=VALUE", "https://a.test/?VALUE"} {
		a, b := recipe(form, one), recipe(form, other)
		respelt := recipe(strings.Replace(form, "a.test", "u:password@A.test:443", 1), "%71"+one[1:])
		if a.Key() == "" || a.Key() == b.Key() || a.Key() != respelt.Key() || len(a.Address) != 16 {
			t.Errorf("%s gives the recipes %+v and %+v, and respelt %+v", form, a, b, respelt)
		}
	}
	if recipe("https://a.test/VALUE", one).Address == recipe("https://b.test/VALUE", one).Address {
		t.Error("the fingerprint shows that two servers were given one value")
	}
	for _, form := range []string{
		"https://a.test/mcp", "https://u:VALUE@a.test/mcp", "https://VALUE@a.test/mcp", "https://a.test/mcp?api_key=VALUE",
		"https://a.test/mcp?%74oken=VALUE", "https://a.test/token=VALUE/mcp", `https://a.test/mcp?config={"password":"VALUE"}`,
		"https://a.test/mcp?db=postgres://u:VALUE@db.test/x",
		"https://a.test/mcp?config=" + base64.StdEncoding.EncodeToString([]byte(`{"password":"hunter22"}`)),
	} {
		if r := recipe(form, one); r.Address != "" || r.Key() != "" {
			t.Errorf("%s gives the recipe %+v", form, r)
		}
	}
}
