//go:build corpus

package prober_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// corpusEntry is one real server, recorded by an independent client.
type corpusEntry struct {
	Package, Version, Class, Manifest string
	Latest                            bool
}

// TestCorpus installs real packages from the configured registry. Set
// MCPSONDE_CORPUS to the corpus, MCPSONDE_CORPUS_CACHE to keep the installs and
// observations, and MCPSONDE_NODE to a Node of version 22 or later.
func TestCorpus(t *testing.T) {
	dir := cmp.Or(os.Getenv("MCPSONDE_CORPUS"), "../../shared/corpus")
	index, err := os.ReadFile(filepath.Join(dir, "index.json"))
	if err != nil {
		t.Skipf("there is no corpus: %v", err)
	}
	var entries []corpusEntry
	if err := json.Unmarshal(index, &entries); err != nil {
		t.Fatal(err)
	}
	cache := cmp.Or(os.Getenv("MCPSONDE_CORPUS_CACHE"), t.TempDir())
	p := prober.New(
		prober.Options{CacheDir: cache, StateDir: t.TempDir(), Offline: true, Node: os.Getenv("MCPSONDE_NODE")},
	)
	defer p.Close()

	var ran, latest, listed, bare, equal int
	for _, e := range entries {
		name := strings.NewReplacer("@", "", "/", "__").Replace(e.Package) + "@" + e.Version
		t.Run(name, func(t *testing.T) {
			ran++
			o := probeAndSave(t, p, e, nil, filepath.Join(cache, "observations", name+".json"))
			sameTreeAsNPM(t, o, filepath.Join(cache, "npm"))
			if e.Latest {
				latest++
			}
			if e.Class == "bare" {
				bare++
			}
			if !o.Complete() {
				t.Logf("%s: %s", o.Failure.Code, o.Failure.Message)
				if e.Class == "bare" {
					t.Errorf("it should boot bare; stderr:\n%s", o.Failure.Stderr)
				}
				return
			}
			if e.Latest {
				listed++
			}
			if e.Class == "bare" && sameTools(t, o, filepath.Join(dir, e.Manifest)) {
				equal++
			}
			probeAndSave(t, p, e, &o.Recipe, filepath.Join(cache, "observations", name+".deep.json"))
		})
	}
	t.Logf(
		"%d of %d latest versions list their tools unaided; %d of %d bare servers equal their recordings",
		listed,
		latest,
		equal,
		bare,
	)
	if ran == len(entries) && listed*27 < latest*23 {
		t.Error("at least 23 in 27 should")
	}
}

// probeAndSave probes plainly, or deeply with a known recipe.
func probeAndSave(
	t *testing.T,
	p *prober.Prober,
	e corpusEntry,
	known *observation.Recipe,
	file string,
) *observation.Observation {
	target, err := prober.ParseTarget("npm:" + e.Package + "@" + e.Version)
	if err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	o, err := p.Probe(
		t.Context(),
		prober.Request{Target: target, Deep: known != nil, Known: known, Progress: func(step string) { t.Log(step) }},
	)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf(
		"deep=%t: %d tools, %d listings, %s, %s, quirks %v",
		o.Deep,
		len(o.Manifest().Parse().Tools.All),
		len(o.Listings),
		o.Manifest().ProtocolVersion,
		time.Since(began).Round(time.Millisecond),
		o.Quirks,
	)
	text, err := json.MarshalIndent(o, "", " ")
	if err := cmp.Or(err, os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, text, 0o644)); err != nil {
		t.Fatal(err)
	}
	return o
}

// sameTools compares tools with a recording, in every field.
func sameTools(t *testing.T, o *observation.Observation, file string) bool {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	recording, err := observation.ParseValue(text, observation.MaxDepth)
	if err != nil {
		t.Fatal(err)
	}
	var live []observation.Value
	for _, tool := range o.Manifest().Parse().Tools.All {
		live = append(live, tool.Value)
	}
	byName := func(tools []observation.Value) map[string]string {
		named := map[string]string{}
		for _, tool := range tools {
			named[tool.Get("name").Str()] = tool.Canonical().String()
		}
		return named
	}
	difference := gocmp.Diff(byName(recording.Get("tools").Items), byName(live))
	if difference != "" {
		t.Errorf("the tools differ (-recorded +live):\n%s", difference)
	}
	return difference == ""
}

// sameTreeAsNPM compares the installed names and versions with those of a plain npm install.
func sameTreeAsNPM(t *testing.T, o *observation.Observation, npmCache string) {
	if o.Package == nil || !o.Package.Resolved {
		return
	}
	want, got := installedByNPM(t, o.Package.Name+"@"+o.Version, "--cache", npmCache), installedIn(o)
	if difference := gocmp.Diff(want, got); difference != "" {
		t.Errorf("the trees differ (-npm +ours):\n%s", difference)
	}
}
