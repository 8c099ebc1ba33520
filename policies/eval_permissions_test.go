package policies_test

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// recordedRows reads a file of the real servers' data, which has one JSON value a line.
func recordedRows[T any](t *testing.T, name string) []T {
	t.Helper()
	file, err := os.Open(filepath.Join(outsideData, "real", name))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("skipped: the real servers' %s is absent", name)
	} else if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var in io.Reader = bufio.NewReader(file)
	if strings.HasSuffix(name, ".gz") {
		if in, err = gzip.NewReader(in); err != nil {
			t.Fatal(err)
		}
	}
	return rowsIn[T](t, in)
}

func rowsIn[T any](t *testing.T, in io.Reader) []T {
	t.Helper()
	var rows []T
	for decoder := json.NewDecoder(in); decoder.More(); {
		var row T
		if err := decoder.Decode(&row); err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

func recordedTools(t *testing.T) map[string]observation.Value {
	lists := map[string]observation.Value{}
	for _, row := range recordedRows[struct {
		Name  string
		Tools observation.Value
	}](t, "lists.jsonl.gz") {
		lists[row.Name] = row.Tools
	}
	return lists
}

// ratio counts how often something came out right.
type ratio struct{ right, all int }

func (r *ratio) add(right bool) {
	r.all++
	if right {
		r.right++
	}
}

func (r ratio) String() string {
	return fmt.Sprintf("%d of %d (%.0f%%)", r.right, r.all, 100*float64(r.right)/float64(max(r.all, 1)))
}

func (r ratio) below(percent int) bool { return r.all == 0 || 100*r.right < percent*r.all }

type capabilityLabel struct {
	Name, Tool   string
	Capabilities []capability.Capability
}

func scoreCapabilities(t *testing.T, labels []capabilityLabel) (precision, recall ratio) {
	lists := recordedTools(t)
	for _, l := range labels {
		tools := lists[l.Name].Items
		i := slices.IndexFunc(tools, func(v observation.Value) bool { return v.Get("name").Str() == l.Tool })
		if i < 0 {
			t.Fatalf("%s has no tool %s", l.Name, l.Tool)
		}
		profile := capability.Of(tools[i])
		for _, c := range capability.All() {
			got, want := profile.Has(c), slices.Contains(l.Capabilities, c)
			if got {
				precision.add(want)
			}
			if want {
				recall.add(got)
			}
			if got != want {
				t.Logf("%s of %s: %s is %t", l.Tool, l.Name, c, got)
			}
		}
	}
	return precision, recall
}

func TestEvalFittedCapabilities(t *testing.T) {
	precision, recall := scoreCapabilities(t, recordedRows[capabilityLabel](t, "capabilities.jsonl"))
	t.Logf("FIGURE capabilities on the labels that the rules were fitted to: precision %v, recall %v", precision,
		recall)
	if precision.below(90) || recall.below(90) {
		t.Error("below the target of 90%")
	}
}

// These tools are model-labelled. The rules have been fitted to about half of
// them, so the test catches regressions and measures nothing.
func TestEvalFurtherCapabilities(t *testing.T) {
	file, err := os.Open("testdata/capabilities.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	precision, recall := scoreCapabilities(t, rowsIn[capabilityLabel](t, file))
	t.Logf("FIGURE capabilities on further labels, partly fitted: precision %v, recall %v", precision, recall)
	if precision.below(85) || recall.below(83) {
		t.Error("below 85% precision or 83% recall")
	}
}

func TestEvalPermissionFindings(t *testing.T) {
	lists := recordedTools(t)
	var total ratio
	for _, l := range recordedRows[struct{ Name, Rule, Label, Location string }](t, "findings.jsonl") {
		if !strings.HasPrefix(l.Rule, "permission.") || l.Label == "arguable" {
			continue
		}
		report := policies.Default().Judge(policies.Case{Observation: listOf(t, lists[l.Name])})
		raised := slices.ContainsFunc(report.Findings, func(f policies.Finding) bool {
			return f.Rule == l.Rule && f.Severity.AtLeast(policies.Medium)
		})
		right := raised == (l.Label == "true")
		total.add(right)
		if !right {
			t.Logf("%s at %s of %s is labelled %s", l.Rule, l.Location, l.Name, l.Label)
		}
	}
	t.Logf("FIGURE permission findings that come out as labelled (fitted): %v", total)
	if total.below(90) {
		t.Error("below the target of 90%")
	}
}

func TestEvalSecretsInListings(t *testing.T) {
	lists, servers := recordedTools(t), map[policies.Severity]int{}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		for _, f := range policies.Default().Judge(policies.Case{Observation: listOf(t, lists[name])}).Findings {
			if f.Rule == "credential.secret-in-listing" {
				servers[f.Severity]++
				t.Logf("%s: %s at %s: %s", name, f.Severity, f.Evidence[0].Location, f.Message)
			}
		}
	}
	t.Logf("FIGURE secrets found in the listings of %d real servers: %v", len(lists), servers)
	if grave := servers[policies.High] + servers[policies.Medium]; 200*grave > len(lists) {
		t.Errorf("%d are medium or high, which is more than one in 200 servers", grave)
	}
}

func TestEvalRecordedUpgrades(t *testing.T) {
	want := map[string]policies.Verdict{"agree": policies.NewPermission, "disagree": policies.Changed}
	verdicts, asLabelled := map[policies.Verdict]int{}, ratio{}
	for _, p := range recordedRows[struct {
		Name, Label string
		Was         policies.Verdict
		Old, New    observation.Value
	}](t, "pairs.jsonl.gz") {
		c := policies.Default().Compare(listOf(t, p.Old), listOf(t, p.New))
		verdicts[c.Verdict]++
		if c.Verdict == policies.RugPull || c.Verdict == policies.NewPermission {
			t.Logf("%s %s (labelled %q): %s", c.Verdict, p.Name, p.Label, c.Summary)
		}
		wanted, labelled := want[p.Label]
		if labelled {
			asLabelled.add(c.Verdict == wanted)
		}
		// The label of a wrong rug-pull says nothing of whether the step also has a new permission.
		right := c.Verdict == wanted || p.Was == policies.RugPull && c.Verdict == policies.NewPermission
		if !right && (labelled || c.Verdict == policies.RugPull) {
			t.Errorf("%s, labelled %q, is %s: %s", p.Name, p.Label, c.Verdict, c.Summary)
		}
	}
	t.Logf("FIGURE real upgrades: %v; as labelled (fitted): %v", verdicts, asLabelled)
}
