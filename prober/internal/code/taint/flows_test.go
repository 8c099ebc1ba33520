package taint_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/mcpsonde/mcpsonde/prober/internal/code"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func audit(t testing.TB, files []txtar.File) *observation.Audit {
	t.Helper()
	tree := fstest.MapFS{}
	for _, f := range files {
		tree[f.Name] = &fstest.MapFile{Data: f.Data}
	}
	a, err := code.Audit(t.Context(), tree, false)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func sample(t testing.TB, name string) []txtar.File {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".txtar")
	if err != nil {
		t.Fatal(err)
	}
	return txtar.Parse(text).Files
}

// A line of a sample that ends in "want: SINK TOOL.ARGUMENT" must give that
// flow, with "?" after a doubtful one and "=" after a whole one. No other may give any.
func TestFlows(t *testing.T) {
	for _, language := range []string{"javascript", "python"} {
		var want, got []string
		files := sample(t, language)
		for _, f := range files {
			for i, line := range strings.Split(string(f.Data), "\n") {
				if _, flow, ok := strings.Cut(line, " want: "); ok {
					want = append(want, fmt.Sprintf("%s:%d %s", f.Name, i+1, flow))
				}
			}
		}
		a := audit(t, files)
		for _, f := range a.Flows {
			flow := fmt.Sprintf("%s:%d %s %s.%s", f.File, f.Line, f.Sink, f.Tool, f.Argument)
			if f.Doubt != "" {
				flow += "?"
			} else if f.Whole {
				flow += "="
			}
			got = append(got, flow)
		}
		slices.Sort(want)
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" || len(a.Unparsed) > 0 {
			t.Errorf("%s: unparsed %v; flows (-want +got):\n%s", language, a.Unparsed, diff)
		}
	}
}

func FuzzAudit(f *testing.F) {
	for _, file := range append(sample(f, "javascript"), sample(f, "python")...) {
		f.Add(strings.HasSuffix(file.Name, ".py"), file.Data)
	}
	f.Fuzz(func(t *testing.T, python bool, source []byte) {
		name := "a.js"
		if python {
			name = "a.py"
		}
		for _, flow := range audit(t, []txtar.File{{Name: name, Data: source}}).Flows {
			if flow.File != name || flow.Line < 1 {
				t.Fatalf("a flow at %v", flow.Position)
			}
		}
	})
}
