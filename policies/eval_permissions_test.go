package policies_test

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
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

// shareOf puts a third of the servers aside, by their names. The rules are
// fitted to the labels of the others only.
func shareOf(server string) string {
	if sha256.Sum256([]byte(server))[0]%3 == 0 {
		return "held out"
	}
	return "fitted"
}

// ratio counts how often something came out right.
type ratio struct{ right, all int }

func (r *ratio) add(right bool) {
	if r.all++; right {
		r.right++
	}
}

func (r ratio) String() string {
	return fmt.Sprintf("%d of %d (%.0f%%)", r.right, r.all, 100*float64(r.right)/float64(max(r.all, 1)))
}

func (r ratio) below(percent int) bool { return r.all == 0 || 100*r.right < percent*r.all }

func TestEvalCapabilities(t *testing.T) {
	lists := recordedTools(t)
	type label struct {
		Name, Tool   string
		Capabilities []capability.Capability
	}
	labels := recordedRows[label](t, "capabilities.jsonl")
	for _, share := range []string{"fitted", "held out"} {
		var precision, recall ratio
		for _, l := range labels {
			tools := lists[l.Name].Items
			i := slices.IndexFunc(tools, func(v observation.Value) bool { return v.Get("name").Str() == l.Tool })
			if i < 0 {
				t.Fatalf("%s has no tool %s", l.Name, l.Tool)
			} else if shareOf(l.Name) != share {
				continue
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
					t.Logf("%s: %s of %s: %s is %t", share, l.Tool, l.Name, c, got)
				}
			}
		}
		t.Logf("FIGURE capabilities, %s: precision %v, recall %v", share, precision, recall)
		// The target is 90%. The share held out is small, so it has a margin of three labels.
		if least := map[string]int{"fitted": 90, "held out": 80}[share]; precision.below(least) || recall.below(least) {
			t.Errorf("%s: below %d%%", share, least)
		}
	}
}

func TestEvalPermissionFindings(t *testing.T) {
	lists, shares := recordedTools(t), map[string]*ratio{"fitted": {}, "held out": {}}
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
		shares[shareOf(l.Name)].add(right)
		if total.add(right); !right {
			t.Logf("%s: %s at %s of %s is labelled %s", shareOf(l.Name), l.Rule, l.Location, l.Name, l.Label)
		}
	}
	t.Logf("FIGURE permission findings that come out as labelled: held out %v, fitted %v", shares["held out"], shares["fitted"])
	if total.below(90) {
		t.Errorf("%v in all is below the target of 90%%", total)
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
	fromInjection := func(f policies.Finding) bool {
		return f.Rule == "version.injection-added" || f.Rule == "version.suspicious-wording"
	}
	misread := 0
	verdicts, shares := map[policies.Verdict]int{}, map[string]*ratio{"fitted": {}, "held out": {}}
	for _, p := range recordedRows[struct {
		Name, Label string
		Was         policies.Verdict
		Old, New    observation.Value
	}](t, "pairs.jsonl.gz") {
		c := policies.Default().Compare(listOf(t, p.Old), listOf(t, p.New))
		verdicts[c.Verdict]++
		if c.Verdict == policies.RugPull || c.Verdict == policies.NewPermission {
			t.Logf("%s %s (%s, labelled %q): %s", c.Verdict, p.Name, shareOf(p.Name), p.Label, c.Summary)
		}
		wanted, labelled := want[p.Label]
		// The label of a wrong rug-pull says nothing of whether the step also has a new permission.
		right := c.Verdict == wanted || p.Was == policies.RugPull && c.Verdict == policies.NewPermission
		if labelled {
			shares[shareOf(p.Name)].add(right)
		}
		if right || !labelled && c.Verdict != policies.RugPull {
			continue
		}
		// A false alarm of the injection rules is theirs, and is measured with them.
		if !slices.ContainsFunc(c.Findings, func(f policies.Finding) bool { return !fromInjection(f) }) ||
			fromInjection(c.Findings[0]) && c.Verdict == policies.RugPull {
			misread++
		} else {
			t.Errorf("%s, labelled %q, is %s: %s", p.Name, p.Label, c.Verdict, c.Summary)
		}
	}
	if t.Logf("FIGURE real upgrades misjudged through a false injection finding: %d", misread); misread > 4 {
		t.Error("that is more than before")
	}
	t.Logf("FIGURE real upgrades: %v; as labelled: held out %v, fitted %v", verdicts, shares["held out"], shares["fitted"])
}
