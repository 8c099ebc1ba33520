package catalog_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/daemon/catalog"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var reviewer = trust.Signature{By: "reviewer", Reason: "read it"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCatalog(t *testing.T) *catalog.Catalog {
	s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return &catalog.Catalog{Ledger: ledger.New(s, policies.Default())}
}

func listing(t *testing.T, server, version, tools string) *observation.Observation {
	list, err := observation.ParseValue([]byte(tools), 50)
	must(t, err)
	o, err := observation.FromList(server, list)
	must(t, err)
	o.Version, o.ObservedAt = version, time.Now()
	return o
}

// release returns an observation of an honest package or image.
func release(t *testing.T, server, version string) *observation.Observation {
	o := listing(t, server, version, remote.Honest)
	ecosystem, name, _ := strings.Cut(server, ":")
	o.Package = &observation.Package{Ecosystem: observation.Ecosystem(ecosystem), Name: name}
	return o
}

// endpoint returns an observation of an honest remote.
func endpoint(t *testing.T, address string) *observation.Observation {
	o := listing(t, address, "", remote.Honest)
	o.Remote = &observation.Remote{URL: address}
	return o
}

// record stores observations, and checks that their releases are then allowed, or are not.
func record(t *testing.T, c *catalog.Catalog, allowed bool, observations ...*observation.Observation) {
	t.Helper()
	for _, o := range observations {
		_, err := c.Ledger.Record(t.Context(), o, nil)
		must(t, err)
		s, err := c.Ledger.Status(t.Context(), o.Server, o.Version)
		must(t, err)
		if s.Allowed != allowed {
			t.Fatalf("%s %s: %s %s", o.Server, o.Version, s.Why.Message, s.Headline)
		}
	}
}

func deny(t *testing.T, c *catalog.Catalog, server, version string) {
	t.Helper()
	_, err := c.Ledger.Deny(t.Context(), trust.Ref{Server: server, Version: version}, nil, reviewer)
	must(t, err)
}

func view(t *testing.T, c *catalog.Catalog) string {
	w := httptest.NewRecorder()
	c.View(logrus.New()).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v0.1/servers", nil))
	if w.Code != http.StatusOK {
		t.Fatalf("the view answers %d: %s", w.Code, w.Body)
	}
	return w.Body.String()
}

var madeUpName = regexp.MustCompile(`^local\.mcpsonde/.*-[0-9a-f]{8}$`)

// wantView takes a line for each entry: its name or "made-up", and what a client would install or dial.
func wantView(t *testing.T, c *catalog.Catalog, want ...string) {
	t.Helper()
	var page struct {
		Servers []struct {
			Server struct {
				Name              string
				Packages, Remotes []struct{ Identifier, Version, URL string }
			}
		}
	}
	must(t, json.Unmarshal([]byte(view(t, c)), &page))
	var got []string
	for _, entry := range page.Servers {
		name := madeUpName.ReplaceAllString(entry.Server.Name, "made-up")
		for _, way := range append(entry.Server.Packages, entry.Server.Remotes...) {
			got = append(got, strings.TrimSpace(name+" "+way.Identifier+way.URL+" "+way.Version))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the view (-want +got):\n%s", diff)
	}
}

func TestTheViewFollowsWhatIsAllowed(t *testing.T) {
	c := newCatalog(t)
	c.Ledger.MaxAge = time.Hour
	record(t, c, true, release(t, "npm:tides", "1.0.0"), release(t, "npm:tides", "1.1.0"))
	record(t, c, false, listing(t, "npm:tides", "1.2.0", remote.Poisoned))
	wantView(t, c, "made-up tides 1.0.0", "made-up tides 1.1.0")
	deny(t, c, "npm:tides", "1.1.0")
	wantView(t, c, "made-up tides 1.0.0")
	c.Ledger.Now = func() time.Time { return time.Now().Add(2 * time.Hour) }
	wantView(t, c)
}

func TestTheViewLeavesOutWhatAnEntryCannotStartAsItWasProbed(t *testing.T) {
	overHTTP, withMore := release(t, "npm:listens", "1.0.0"), release(t, "pypi:needy", "1.0")
	overHTTP.Recipe.HTTP, withMore.Recipe.With = true, []string{"rich"}
	keyed := endpoint(t, "https://keyed.test/mcp")
	keyed.Remote.URLSecrets = []string{"key"}
	image := release(t, "oci:images.test/notes", "1.0.0")
	image.Package.Integrity = imageDigest
	neverDialled := listing(t, "https://saved.test/mcp", "", remote.Honest)

	c := newCatalog(t)
	record(t, c, true, overHTTP, withMore, keyed, neverDialled, listing(t, "local:notes", "", remote.Honest))
	record(t, c, true, image, endpoint(t, "https://open.test/mcp"))
	wantView(t, c, "made-up https://open.test/mcp", "made-up images.test/notes@"+imageDigest)
}

func TestWhoGetsAName(t *testing.T) {
	type claim struct {
		server, version, name string
		vouched               bool
	}
	const tides = "test.acme/tides"
	for _, tc := range []struct {
		name   string
		claims []claim
		want   []string
	}{
		{
			"the only package that claims it, in each release",
			[]claim{{"npm:a", "1.0.0", tides, false}, {"npm:a", "1.1.0", tides, false}},
			[]string{tides + " a 1.0.0", tides + " a 1.1.0"},
		},
		{
			"neither of two that claim it",
			[]claim{{"npm:a", "1.0.0", tides, false}, {"npm:b", "2.0.0", tides, false}},
			[]string{"made-up a 1.0.0", "made-up b 2.0.0"},
		},
		{
			"the one that the registry vouches for",
			[]claim{{"npm:a", "2.0.0", tides, false}, {"npm:b", "1.0.0", tides, true}},
			[]string{"made-up a 2.0.0", tides + " b 1.0.0"},
		},
		{
			"nobody, if it is among the made-up names",
			[]claim{{"npm:a", "1.0.0", "local.mcpsonde/tides", false}},
			[]string{"made-up a 1.0.0"},
		},
		{"nobody, if it is no name", []claim{{"npm:a", "1.0.0", "test.acme/../x", false}}, []string{"made-up a 1.0.0"}},
		{
			"each of two whose ids differ only in punctuation",
			[]claim{{"npm:@a/b", "1.0.0", "", false}, {"npm:a-b", "1.0.0", "", false}},
			[]string{"made-up @a/b 1.0.0", "made-up a-b 1.0.0"},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newCatalog(t)
			for _, claimed := range tc.claims {
				o := release(t, claimed.server, claimed.version)
				o.Package.RegistryName = claimed.name
				if claimed.vouched {
					o.Registry = &observation.RegistryEntry{Name: claimed.name, Listed: true}
				}
				record(t, c, true, o)
			}
			wantView(t, c, tc.want...)
		})
	}
}

func TestTheViewHasNoValueThatAProbeWasGivenOrMadeUp(t *testing.T) {
	c, o := newCatalog(t), release(t, "npm:tides", "1.0.0")
	o.Recipe = observation.Recipe{
		Args: []string{"--tenant=payroll"}, ExtraArgs: []string{"stdio", "/home/user/project"},
		Placeholders: []observation.Placeholder{{Name: "TIDES_KEY", Value: "invented"}},
	}
	record(t, c, true, o)
	body := view(t, c)
	for text, want := range map[string]bool{
		`"TIDES_KEY"`: true, `"value": "stdio"`: true, "payroll": false, "/home": false, "invented": false,
	} {
		if strings.Contains(body, text) != want {
			t.Errorf("whether it has %s should be %t:\n%s", text, want, body)
		}
	}
}
