package prober

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/mcpregistry"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// BenchmarkKeptAnswers is the work that the optional sources add to a warm probe
// of a package with 300 dependencies and 10 advisories of 5 kB each.
func BenchmarkKeptAnswers(b *testing.B) {
	osv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprintf(w, `{"id":%q,"details":%q}`, r.URL.Path, strings.Repeat("text ", 1000))
			return
		}
		fmt.Fprint(w, `{"results":[`)
		for i := range 10 {
			fmt.Fprintf(w, `{"vulns":[{"id":"V%d"}]},`, i)
		}
		fmt.Fprint(w, strings.Repeat("{},", 290), "{}]}")
	}))
	defer osv.Close()
	registry := mcpregistry.New(b)
	registry.AddNPM("test.example/a", "1.0.0", "a")
	p := New(Options{CacheDir: b.TempDir(), OSV: osv.URL, MCPRegistry: registry.URL})
	defer p.Close()
	pkg := &source.Package{
		Version: "1.0.0",
		Facts:   observation.Package{Ecosystem: observation.NPM, Name: "a", RegistryName: "test.example/a"},
	}
	for i := range 300 {
		pkg.Facts.Dependencies = append(
			pkg.Facts.Dependencies,
			observation.Dependency{Name: fmt.Sprint("d", i), Version: "1.0.0"},
		)
	}
	for b.Loop() {
		o := &observation.Observation{Package: &observation.Package{}}
		err := p.startLookups(b.Context(), Request{}, pkg).fill(o)
		if err != nil || len(o.Package.Advisories.Found) != 10 || o.Registry == nil {
			b.Fatal(err, o.Answers)
		}
	}
}
