package mask

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestJSON(t *testing.T) {
	s := New("", nil, map[string]string{"PIN_SECRET": "12345678", "NODE_ENV": "production", "DIR": "/srv/notes",
		"DB": "postgres://app:open-sesame@db.test/app"}, nil)
	in := `{"n": 12345678, "a": "\u00312345678", "b": "production /srv/notes \u0041", "c": "app:open-sesame@db.test"}`
	want := `{"n": "[masked]", "a": "[masked]", "b": "production /srv/notes \u0041", "c": "app:[masked]@db.test"}`
	if got := string(s.JSON([]byte(in))); got != want {
		t.Errorf("got %s", got)
	}
}

func TestArguments(t *testing.T) {
	args := []string{"--password", "abc", "--api-key=xyz", "--port", "8080", "/srv", "redis://u:pw@db.test", "--header",
		"Authorization: Bearer some-words"}
	o := &observation.Observation{Recipe: observation.Recipe{Args: slices.Clone(args)}}
	New("", args, nil, nil).Observation(o)
	if got := strings.Join(o.Recipe.Args, " "); got != "--password [masked] --api-key=[masked] --port 8080 /srv "+
		"redis://u:[masked]@db.test --header Authorization: [masked]" {
		t.Errorf("got %s", got)
	}
}

func TestSecretsWithNoName(t *testing.T) {
	key := strings.Repeat("q7Rw/Zk9Lm4T", 7) + "Ab=="
	for _, args := range [][]string{
		{"--storage", key}, {key}, {"--extra", "Bearer " + key}, {"--header", "X-Client: " + key},
		{"--config", `[{"login":{"value":"` + key + `"}}]`},
	} {
		if got := New("", args, nil, nil).String("echo " + key); strings.Contains(got, key[:12]) {
			t.Errorf("%q left %s", args, got)
		}
	}
}

func TestBase64AtAnyOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret, around := rapid.StringMatching(`[!-z]{8,40}`).Draw(t, "secret"),
			rapid.StringN(0, 9, -1).Draw(t, "around")
		encoded := base64.StdEncoding.EncodeToString([]byte(around + secret + around))
		if got := New("", nil, map[string]string{"TOKEN": secret}, nil).String(encoded); !strings.Contains(got, Mark) {
			t.Fatalf("%s is not masked", got)
		}
	})
}

func TestShortSecrets(t *testing.T) {
	for _, c := range []struct{ name, value, in, want string }{
		{"PIN", "4821", "PIN 4821. pin=4821,user:4821 (4821) pin_4821 密码是4821",
			"PIN [masked]. pin=[masked],user:[masked] ([masked]) pin_[masked] 密码是[masked]"},
		{"PIN", "4821", `a\n4821 a%3D4821 ` + "\x1b[33m4821", `a\n[masked] a%3D[masked] ` + "\x1b[33m[masked]"},
		{"PIN", "4821", "14821 48210 a4821f 1.4821 4821.5", ""},
		{"doorPin", "2026", "2026-07-28 2026", "2026-07-28 [masked]"},
		{"SIM_PIN", "482193", "is 482193", "is [masked]"},
		{"PASSWORD", "admin", "as admin, admin_list administer", "as [masked], admin_list administer"},
		{"Authorization", "Bearer ab12", "got ab12", "got [masked]"},
		{"DB", "redis://u:sesam@db.test?pin=4821", "sesam 4821", "[masked] [masked]"},
		{"SETTINGS", `{"door": {"pin": 4821}, "port": 8080}`, "4821 8080", "[masked] 8080"},
		{"APP_KEY", "ab12", "ab12", "[masked]"},
		{"SORT_KEY", "name", "by name", ""},
		{"API_KEY", "test", "Runs a test.", ""},
		{"PORT", "4821", "4821", ""},
		{"SPIN", "4821", "4821", ""},
	} {
		got := New("", nil, map[string]string{c.name: c.value}, nil).String(c.in)
		if want := cmp.Or(c.want, c.in); got != want {
			t.Errorf("with %s=%s: got %q, want %q", c.name, c.value, got, want)
		}
	}
}

func TestShortSecretsLeaveJSONReadable(t *testing.T) {
	s := New("", nil, map[string]string{"PIN": "4821", "PASSWORD": "name"}, nil)
	in := `{"name" : "a name", "4821": [4821, -4821, 4821.5, 14821, 1e4821], "b": "\u0034821"}`
	want := `{"name" : "a [masked]", "[masked]": ["[masked]", -4821, 4821.5, 14821, 1e4821], "b": "[masked]"}`
	if got := string(s.JSON([]byte(in))); got != want {
		t.Errorf("got %s", got)
	}
}
