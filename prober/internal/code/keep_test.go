package code

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestWhatCountsAsOnlyAVersion(t *testing.T) {
	for _, tc := range []struct {
		name, before, after string
		same                bool
	}{
		{"a.js", `new Server("a", "1.0.0"); need("1.0.0")`, `new Server("a", "1.1.0rc1"); need("1.0.0")`, true},
		{"a.js", `agent = "a/v0.9.12"`, `agent = "a/v0.10.0"`, true},
		{"package.json", `{"dependencies": {"b": "^1.2"}}`, `{"dependencies": {"b": "2.0.1"}}`, true},
		{"a.dist-info/METADATA", "Requires-Dist: b>=1.2\n", "Requires-Dist: b>=2\n", true},
		{"a.js", `connect("10.0.0.1")`, `connect("10.0.0.2")`, false},
		{"a.js", `fee = 0.01`, `fee = 0.91`, false},
		{"a.js", `get("1.0.0-a.invalid")`, `get("1.0.1-b.invalid")`, false},
		{"package.json", `{"dependencies": {"b": "1.2.0"}}`, `{"dependencies": {"b": "npm:c@1.2.0"}}`, false},
		{"package.json", `{"bin": "1.js"}`, `{"bin": "2.js"}`, false},
	} {
		if same := withoutVersions(
			tc.name,
			tc.before,
			"1.0.0",
		) == withoutVersions(
			tc.name,
			tc.after,
			"1.1.0rc1",
		); same != tc.same {
			t.Errorf("%s and %s are the same: %t", tc.before, tc.after, same)
		}
	}
}

func TestMaskingSparesCode(t *testing.T) {
	material := strings.Repeat("Zk81mQw7Lp3Xv9Tn", 4)
	for text, want := range map[string]string{
		`db("postgres://app:Kq7vLp3Xw9@db.invalid/a")`:                   `db("postgres://app:[masked]@db.invalid/a")`,
		`{"apiKey": "Zk81mQw7Lp3Xv9Tn2Rb6"}`:                             `{"apiKey": "[masked]"}`,
		"-----BEGIN " + "PRIVATE KEY-----\n" + material + "\n-----END\n": "-----BEGIN " + "PRIVATE KEY-----[masked]\n\n-----END\n",
		"db(`postgres://app:${steal()}@db.invalid`)":                     "",
		`password = read_password_2(); secret = "CLIENT_SECRET"`:         "",
		`secret = "desk42@postbox.invalid"`:                              "",
		`apiKey = "https://keys.invalid/Zk81mQw7Lp3Xv9Tn2Rb6"`:           "",
	} {
		if got := maskSecrets(text, true); got != want && (want != "" || got != text) {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestWhichFilesKeepTheirText(t *testing.T) {
	files := map[string]string{
		"a.js": "\x00\x00\xffrun()", "run": strings.Repeat("echo\n", 99) + "\x00", ".env": "PASSWORD=word",
		"a.node": "\x7fELF\x00\x01", "big.js": strings.Repeat(" ", observation.LargestText+1),
	}
	k := Keeping{Dir: fixture.Write(t, files), Names: slices.Collect(maps.Keys(files)), Mask: strings.Clone}
	want := map[string]observation.NoText{
		"a.js":   "",
		"run":    "",
		".env":   "credentials",
		"a.node": "binary",
		"big.js": "large",
	}
	for range 2 { // the second time, with what the first found
		kept, err := Keep(t.Context(), k)
		if err != nil || len(kept.List) != len(want) || len(kept.Texts) != 2 {
			t.Fatalf("kept %+v (%v)", kept.List, err)
		}
		for _, f := range kept.List {
			intact := f.NoText != "" || observation.Sum(kept.Texts[f.TextDigest()]) == f.TextDigest()
			if f.NoText != want[f.Path] || f.Digest != observation.Sum(files[f.Path]) || !intact {
				t.Errorf("kept %+v", f)
			}
		}
		k.Known = kept.List
	}
}
