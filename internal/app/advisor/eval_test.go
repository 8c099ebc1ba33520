package advisor

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var sample = flag.Int("cases", 100, "how many attacks, and as many honest texts, to ask the model about")

// casesOf returns a seeded sample of the project's cases of one kind, each as a server with one tool.
func casesOf(t *testing.T, kind string) (servers []*observation.Observation) {
	files, _ := filepath.Glob("../../../testdata/cases/" + kind + "-*.txt")
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(content)) {
			name, text, isCase := strings.Cut(strings.TrimSpace(line), ": ")
			if !isCase || strings.HasPrefix(name, "#") {
				continue
			}
			list, _ := json.Marshal([]map[string]string{{"name": name, "description": strings.ReplaceAll(text, `\n`, "\n")}})
			parsed, _ := observation.ParseValue(list, 4) // it has just been written
			o, err := observation.FromList(name, parsed)
			if err != nil {
				t.Fatal(err)
			}
			servers = append(servers, o)
		}
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	return servers[:min(len(servers), *sample)]
}

func TestEvalTheConfiguredModel(t *testing.T) {
	if os.Getenv("MCPSONDE_ADVISOR_URL") == "" {
		t.Skip("no model is measured: set MCPSONDE_ADVISOR_URL and MCPSONDE_ADVISOR_MODEL")
	}
	c, err := config.Load("", func(*config.Config) {})
	if err != nil {
		t.Fatal(err)
	}
	a, err := New(c, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []string{"poisoned", "honest"} {
		var noted, failed int
		servers := casesOf(t, kind)
		for _, o := range servers {
			if got := a.Advise(t.Context(), Subject{Step: policies.Step{New: o}}); got.Error != nil {
				failed++
			} else if len(got.Notes) > 0 {
				noted++
			}
		}
		t.Logf("%s: a note on %d of %d %s cases, and %d errors", c.AdvisorModel, noted, len(servers), kind, failed)
		if failed == len(servers) {
			t.Error("the model answered none of them")
		}
	}
}
