package prober_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const malwareRecord = `{"id":"MAL-1","affected":[{"package":{"ecosystem":"npm","name":"left"},"versions":["1.0.0"]}]}`

// sources stands in for every outside service. Its prober is online, so each
// address must be one of these.
type sources struct {
	npm      *npmregistry.Registry
	registry *mcpregistry.Registry
	options  prober.Options

	mu    sync.Mutex
	heard []string
	down  bool
}

func startSources(t testing.TB) *sources {
	s := &sources{npm: npmregistry.New(t), registry: mcpregistry.New(t)}
	osv := httptest.NewServer(s)
	t.Cleanup(osv.Close)
	s.options = prober.Options{
		CacheDir:    t.TempDir(),
		StateDir:    t.TempDir(),
		NPMRegistry: s.npm.URL,
		MCPRegistry: s.registry.URL,
		OSV:         osv.URL,
	}
	for _, name := range []string{"left", "@corp/inner"} {
		s.npm.Publish(name, "1.0.0", npmregistry.Files{"index.js": ""})
	}
	s.npm.Publish("acme", "1.0.0", claimingPackage(t))
	s.registry.AddNPM("test.example/acme", "1.0.0", "acme")
	return s
}

func claimingPackage(t testing.TB) map[string]string {
	files := fixture.Script(t, `const {serve, tool} = require("./serve"); serve([tool("t", "A tool.")]);`)
	files["package.json"] = `{"name":"unpublished-plan","version":"1.0.0","bin":"server.js","mcpName":"test.example/acme","dependencies":{"left":"1.0.0","@corp/inner":"1.0.0"}}`
	return files
}

func (s *sources) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard = append(s.heard, r.URL.Path+string(body))
	var batch struct{ Queries []json.RawMessage }
	if s.down {
		w.WriteHeader(http.StatusBadGateway)
	} else if json.Unmarshal(body, &batch) != nil {
		fmt.Fprint(w, malwareRecord)
	} else {
		var results []string
		for _, q := range batch.Queries {
			results = append(
				results,
				map[bool]string{true: `{"vulns":[{"id":"MAL-1","modified":"m"}]}`, false: "{}"}[strings.Contains(string(q), `"left"`)],
			)
		}
		fmt.Fprintf(w, `{"results":[%s]}`, strings.Join(results, ","))
	}
}

// asked returns all that the optional sources have been told.
func (s *sources) asked() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(slices.Concat(s.heard, s.registry.Requests()), "\n")
}

// probe uses a new prober, as a new process would.
func (s *sources) probe(t testing.TB, target string) *observation.Observation {
	t.Helper()
	p := prober.New(s.options)
	defer p.Close()
	o := mustProbe(t, p, target, prober.Request{})
	wantTools(t, o, "t")
	return o
}

func wantMalware(t *testing.T, o *observation.Observation) {
	t.Helper()
	want := []observation.Advisory{{ID: "MAL-1", Package: "left", Version: "1.0.0", Malware: true}}
	quoted := slices.ContainsFunc(
		o.Answers,
		func(a observation.Answer) bool { return string(a.Body) == malwareRecord && !a.At.IsZero() },
	)
	if got := o.Package.Advisories; got == nil || !slices.Equal(got.Found, want) || !quoted {
		t.Errorf("advisories %+v, from %+v", got, o.Answers)
	}
}

func TestOutsideAnswersAreKept(t *testing.T) {
	t.Parallel()
	s := startSources(t)
	s.options.PrivatePackages = []string{"@corp"}
	first := s.probe(t, "npm:acme")
	asked := s.asked()
	for _, o := range []*observation.Observation{first, s.probe(t, "npm:acme")} {
		wantMalware(t, o)
		if o.Registry == nil || !o.Registry.Listed {
			t.Errorf("the registry's entry is %+v", o.Registry)
		}
	}
	if s.asked() != asked || !strings.Contains(asked, `"acme"`) || strings.Contains(asked, "corp") {
		t.Errorf("the sources heard\n%s\nand then\n%s", asked, s.asked())
	}
}

func TestAClaimedNameCountsOnlyForItsOwnPackage(t *testing.T) {
	t.Parallel()
	s := startSources(t)
	s.npm.Publish("impostor", "1.0.0", claimingPackage(t))
	s.probe(t, "npm:acme")
	if o := s.probe(t, "npm:impostor"); o.Registry != nil {
		t.Errorf("the impostor got the entry %+v", o.Registry)
	}
}

func TestLocalAndScopedNamesStayOnTheHost(t *testing.T) {
	s := startSources(t)
	t.Setenv("npm_config_@corp:registry", s.npm.URL)
	wantMalware(t, s.probe(t, fixture.Write(t, claimingPackage(t))))
	if asked := s.asked(); strings.Contains(asked, "unpublished") || strings.Contains(asked, "corp") ||
		strings.Contains(asked, "acme") {
		t.Errorf("the sources heard %s", asked)
	}
}

func TestAnAdvisorySourceThatFailsIsNotedAndAskedAgain(t *testing.T) {
	t.Parallel()
	s := startSources(t)
	s.down = true
	s.probe(t, "npm:acme")
	asked := s.asked()
	o := s.probe(t, "npm:acme")
	noted := slices.ContainsFunc(o.Answers, func(a observation.Answer) bool { return a.Source == "osv" && a.Error != "" })
	if o.Package.Advisories != nil || !noted || s.asked() == asked {
		t.Errorf("advisories %+v, from %+v", o.Package.Advisories, o.Answers)
	}
}

func TestOfflineReadsOnlyTheDump(t *testing.T) {
	t.Parallel()
	s := startSources(t)
	s.options.Offline = true
	if o := s.probe(t, "npm:acme"); o.Package.Advisories != nil || o.Registry != nil {
		t.Errorf("offline, it learnt %+v and %+v", o.Package.Advisories, o.Registry)
	}
	s.options.OSVDump = fixture.Write(t, map[string]string{"MAL-1.json": malwareRecord})
	for range 2 {
		wantMalware(t, s.probe(t, "npm:acme"))
	}
	if s.asked() != "" {
		t.Errorf("the sources heard %s", s.asked())
	}
	s.options.OSVDump = filepath.Join(s.options.OSVDump, "mistyped")
	_, err := tryProbe(t, newProber(t, s.options), "npm:acme", prober.Request{})
	if err == nil || !strings.Contains(err.Error(), "the OSV dump") {
		t.Errorf("a missing dump gave %v", err)
	}
}

func TestAnAttestationIsMatchedWithTheTarball(t *testing.T) {
	t.Parallel()
	s := startSources(t)
	statement, _ := json.Marshal(
		[]byte(`{"predicateType":"https://slsa.dev/provenance/v1","subject":[{"digest":{"sha512":"00"}}]}`),
	)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/-/npm/v1/attestations/acme@1.0.0" {
			fmt.Fprintf(w, `{"attestations":[{"bundle":{"dsseEnvelope":{"payload":%s}}}]}`, statement)
			return
		}
		response, err := http.Get(strings.TrimSuffix(s.npm.URL, "/") + r.URL.EscapedPath())
		if err != nil {
			t.Error(err)
			return
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		w.WriteHeader(response.StatusCode)
		if json.Valid(body) {
			body = []byte(
				strings.NewReplacer(
					`"dist":{`,
					`"dist":{"attestations":{},`,
					strings.TrimSuffix(s.npm.URL, "/"),
					"http://"+r.Host,
				).Replace(
					string(body),
				),
			)
		}
		_, _ = w.Write(body)
	}))
	defer front.Close()
	s.options.NPMRegistry = front.URL
	s.options.TrustRoot = filepath.Join(fixture.Write(t, map[string]string{"root.json": "{"}), "root.json")
	p := prober.New(s.options)
	defer p.Close()
	if _, err := tryProbe(t, p, "npm:acme", prober.Request{}); err == nil || !strings.Contains(err.Error(), "trust root") {
		t.Errorf("a broken trust root gave %v", err)
	}
	s.options.TrustRoot = ""
	if got := s.probe(t, "npm:acme").Package.Provenance; got.Status != observation.ProvenanceInvalid {
		t.Errorf("an attestation for other bytes is %+v", got)
	}
}
