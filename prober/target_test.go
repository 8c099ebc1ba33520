package prober_test

import (
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober"
)

func TestParseTarget(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	for text, want := range map[string][2]string{
		"npm:@acme/tool@1.2.3":                                       {"npm:@acme/tool", "1.2.3"},
		"npm:tool@latest":                                            {"npm:tool", ""},
		"pkg:npm/%40acme/tool@2.0.0":                                 {"npm:@acme/tool", "2.0.0"},
		"pypi:Some_Tool.py==1.0rc1":                                  {"pypi:some-tool-py", "1.0rc1"},
		"oci:images.test:5000/a/b:v1":                                {"oci:images.test:5000/a/b", "v1"},
		"oci:images.test/a@" + digest:                                {"oci:images.test/a", digest},
		"registry:test.acme/tool@1":                                  {"registry:test.acme/tool", "1"},
		"HTTPS://u:p@A.test/mcp?token=x":                             {"https://a.test/mcp", ""},
		"https://a.test/s/" + strings.Repeat("a1B2", 6) + "/mcp?v=2": {"https://a.test/s/REDACTED/mcp?v=2", ""},
		"https://a.test/weather-forecast-server-v2/mcp":              {"https://a.test/weather-forecast-server-v2/mcp", ""},
		".": {"", ""},
	} {
		got, err := prober.ParseTarget(text)
		if err != nil || got.Server() != want[0] || got.Version() != want[1] {
			t.Errorf("%s: %q at %q, %v", text, got.Server(), got.Version(), err)
		}
	}
	for text, want := range map[string]string{
		"":                "empty",
		"@acme/tool":      `"npm:@acme/tool"`,
		"npx:tool":        `"npm:tool"`,
		"npm:":            "not a valid npm name",
		"npm:../x":        "not a valid npm name",
		"npm:tool@":       "ends where its version",
		"npm:tool@^1":     "not a range",
		"localhost:3000":  "begins with http",
		"https://":        "not a valid URL",
		"pkg:cargo/a@1":   "not supported",
		"./absent/folder": "no such file",
		"target.go":       "not a folder",
	} {
		if _, err := prober.ParseTarget(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want %s", text, err, want)
		}
	}
}

func FuzzParseTarget(f *testing.F) {
	for _, seed := range []string{"npm:@a/b@1.0.0", "oci:a.test:1/b:c", "https://u:p@a.test/?key=1", "pkg:pypi/a@1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := prober.ParseTarget(text)
		if err != nil || first.Kind() != prober.KindNPM {
			return
		}
		again, err := prober.ParseTarget(first.String())
		if err != nil || again.Server() != first.Server() && !strings.Contains(first.Version(), "@") {
			t.Errorf("%q reads back as %q, %v", first, again, err)
		}
	})
}
