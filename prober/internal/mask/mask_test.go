package mask

import (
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
	want := `{"n": 12345678, "a": "[masked]", "b": "production /srv/notes \u0041", "c": "app:[masked]@db.test"}`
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
