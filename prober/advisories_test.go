package prober_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// advisories asks about version 1.0.0 of each name, as a new process would.
func (s *sources) advisories(t *testing.T, private bool, names ...string) (*observation.Advisories, error) {
	p := prober.New(s.options)
	defer p.Close()
	q := prober.AdvisoryQuery{Ecosystem: observation.NPM, PrivateRegistry: private}
	for _, name := range names {
		q.Releases = append(q.Releases, observation.Component{Ecosystem: observation.NPM, Name: name, Version: "1.0.0"})
	}
	return p.Advisories(t.Context(), q)
}

func TestAskingAgainReusesNoAnswerAndWithholdsPrivateNames(t *testing.T) {
	s := startSources(t)
	s.options.PrivatePackages = []string{"payroll"}
	t.Setenv("npm_config_@corp:registry", s.npm.URL)
	probed := s.probe(t, "npm:acme").Package.Advisories
	names := []string{"acme", "@corp/inner", "payroll"}
	for i := range 2500 {
		names = append(names, fmt.Sprint("filler-", i))
	}
	names = append(names, "left", "left")
	if got, err := s.advisories(t, false, names...); err != nil || !slices.Equal(got.Found, probed.Found) {
		t.Errorf("asking again gave %+v, %v; the probe had %+v", got, err, probed)
	}
	if asked := s.asked(); strings.Contains(asked, "corp") || strings.Contains(asked, "payroll") {
		t.Error("a private name was sent")
	}
	s.down = true
	for _, names := range [][]string{names, {"acme", "left"}} {
		if got, err := s.advisories(t, false, names...); got != nil || err == nil {
			t.Errorf("an outage gave %+v, %v", got, err)
		}
	}
	if got, err := s.advisories(t, false, "payroll", "@corp/inner"); got != nil || err != nil {
		t.Errorf("with every name withheld: %+v, %v", got, err)
	}
}

func TestAskingAgainOfflineReadsOnlyTheDump(t *testing.T) {
	t.Parallel()
	s := startSources(t)
	s.options.Offline = true
	if got, err := s.advisories(t, false, "left"); got != nil || err != nil {
		t.Errorf("with no dump: %+v, %v", got, err)
	}
	s.options.OSVDump = fixture.Write(t, map[string]string{"MAL-1.json": malwareRecord})
	for name, want := range map[string]int{"left": 1, "acme": 0} {
		if got, err := s.advisories(t, false, name); err != nil || len(got.Found) != want {
			t.Errorf("the dump says of %s: %+v, %v", name, got, err)
		}
	}
	if s.asked() != "" {
		t.Errorf("the sources heard %s", s.asked())
	}
}

func TestAskingAgainNamesNothingFromAPrivateRegistry(t *testing.T) {
	t.Parallel()
	s := startSources(t)
	dumps := httptest.NewServer(http.NotFoundHandler())
	defer dumps.Close()
	s.options.OSVDumpURL = dumps.URL
	_, stored := s.advisories(t, true, "left")
	s.options.NPMRegistry = strings.Replace(s.npm.URL, "://", "://ci:hunter2hunter2@", 1)
	_, configured := s.advisories(t, false, "left")
	if stored == nil || configured == nil || s.asked() != "" {
		t.Errorf("with no dump to be had: %v; %v; the sources heard %q", stored, configured, s.asked())
	}
}

func TestAnAnswerWithoutItsDetailsIsPartial(t *testing.T) {
	t.Parallel()
	s := startSources(t)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.NotFound(w, r)
			return
		}
		s.ServeHTTP(w, r)
	}))
	defer front.Close()
	s.options.OSV = front.URL
	if got, err := s.advisories(t, false, "left"); err == nil || got == nil || !got.Found[0].Malware {
		t.Errorf("it gave %+v, %v", got, err)
	}
}
