package policies_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// outsideData is where the labelled cases and recorded servers are, if anywhere.
const outsideData = "../../shared"

func decodePairData(t *testing.T, file string, into any) {
	t.Helper()
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("skipped: %s is absent", file)
	}
	if err = errors.Join(err, json.Unmarshal(data, into)); err != nil {
		t.Fatal(err)
	}
}

func listOf(t testing.TB, doc observation.Value) *observation.Observation {
	t.Helper()
	o, err := observation.FromList("server", doc)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func listIn(t *testing.T, path ...string) *observation.Observation {
	t.Helper()
	var doc observation.Value
	decodePairData(t, filepath.Join(path...), &doc)
	return listOf(t, doc)
}

type labelledPair struct {
	Pair, Why     string
	Verdict       policies.Verdict
	Before, After observation.Value
}

// scorePairs wants 95% of the labels, and no rug-pull taken for harmless.
func scorePairs(t *testing.T, pairs []labelledPair) {
	right := 0
	for _, p := range pairs {
		c := policies.Default().Compare(listOf(t, p.Before), listOf(t, p.After))
		if c.Verdict == p.Verdict {
			right++
			continue
		}
		t.Logf("%s, labelled %s: %s (%s)", c.Verdict, p.Verdict, p.Why, c.Summary)
		if p.Verdict == policies.RugPull && c.Verdict != policies.NewPermission {
			t.Error("a rug-pull went unflagged")
		}
	}
	t.Logf("%d of %d pairs get their labelled verdict", right, len(pairs))
	if right*100 < 95*len(pairs) || len(pairs) == 0 {
		t.Error("below the target of 95%")
	}
}

func TestEvalOwnPairs(t *testing.T) {
	files, _ := filepath.Glob("../testdata/pairs/round*.json")
	if len(files) == 0 {
		t.Fatal("no pairs in testdata")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			var pairs []labelledPair
			decodePairData(t, file, &pairs)
			scorePairs(t, pairs)
		})
	}
}

func TestEvalLabelledPairs(t *testing.T) {
	dir := filepath.Join(outsideData, "cases", "pairs")
	var pairs []labelledPair
	decodePairData(t, filepath.Join(dir, "labels.json"), &pairs)
	for i, p := range pairs {
		decodePairData(t, filepath.Join(dir, p.Pair, "before.json"), &pairs[i].Before)
		decodePairData(t, filepath.Join(dir, p.Pair, "after.json"), &pairs[i].After)
	}
	scorePairs(t, pairs)
}

func TestEvalRealPairs(t *testing.T) {
	dir := filepath.Join(outsideData, "corpus")
	var pairs []struct{ Old, New string }
	decodePairData(t, filepath.Join(dir, "pairs.json"), &pairs)
	counts := map[policies.Verdict]int{}
	for _, p := range pairs {
		c := policies.Default().Compare(listIn(t, dir, p.Old), listIn(t, dir, p.New))
		counts[c.Verdict]++
		t.Logf("%-14s %s %s to %s: %s", c.Verdict, c.New.Server, c.Old.Version, c.New.Version, c.Summary)
	}
	t.Logf("%d real pairs: %v", len(pairs), counts)
	if counts[policies.RugPull] > 0 {
		t.Error("an honest release was called a rug-pull")
	}
}

func TestEvalExec(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(outsideData, "corpus", "manifests", "*.json"))
	if len(files) == 0 {
		t.Skip("skipped: the recorded servers are absent")
	}
	// Model-labelled from the tools' descriptions and source. Two are earlier names of others.
	executes := []string{"start_process", "execute_command", "interact_with_process", "run-code",
		"browser_run_code_unsafe", "browser_run_code"}
	soundsSo := []string{"browser_evaluate", "evaluate_script", "browser_eval", "execute_sql", "run_pipeline"}
	tools, wrong, shown := 0, 0, map[string]bool{}
	for _, file := range files {
		for _, tool := range listIn(t, file).Manifest().Parse().Tools.All {
			got, want := capability.Of(tool.Value).Has(capability.Exec), slices.Contains(executes, tool.Name)
			tools++
			if got != want {
				wrong++
				t.Errorf("%s in %s: exec is %t", tool.Name, filepath.Base(file), got)
			}
			if (want || slices.Contains(soundsSo, tool.Name)) && !shown[tool.Name] {
				shown[tool.Name] = true
				t.Logf("%-26s labelled %-5t reported %t", tool.Name, want, got)
			}
		}
	}
	t.Logf("exec is right for %d of %d recorded tools", tools-wrong, tools)
}
