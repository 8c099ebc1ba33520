package policies_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func jsonValue(t testing.TB, text string) observation.Value {
	t.Helper()
	v, err := observation.ParseValue([]byte(text), 200)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// richManifest has a string in every sort of place that the comparison treats specially.
const richManifest = `{"initialize":{"capabilities":{"prompts":{},"resources":{}},"instructions":"Be brief.",
		"serverInfo":{"name":"s"}},
"prompts":[{"name":"p","arguments":[{"name":"a","description":"x"}]}],"resources":[{"uri":"a://b",
		"name":"r"}],"resourceTemplates":[{"uriTemplate":"a://{b}"}],
"tools":[{"name":"a","title":"A","description":"Reads.","annotations":{"title":"T",
		"readOnlyHint":true,"oddHint":"x"},"_meta":{"k":["v","w"]},
 "inputSchema":{"type":"object","required":["p","q","gone"],"properties":{"p":{"$ref":"#/$defs/n",
		"description":"own"},"q":{"enum":["x","y",3],"default":"x"},
  "r":{"anyOf":[{"type":"string","pattern":"^a"},{"type":"null"}]},"s":{"type":["string",
		"number"],"items":{"const":"c"}}},
  "$defs":{"n":{"description":"shadowed","properties":{"next":{"$ref":"#/$defs/n"}}},
		"unused":{"title":"u"}}},"outputSchema":{"properties":{"o":{"format":"uri"}}}},
 {"name":"b","description":"One."},{"name":"b","description":"Two."},{"description":"Nameless."}]}`

// seeded runs a property on the same cases every time.
func seeded(t *testing.T, property func(*rapid.T) policies.Verdict, holds func(policies.Verdict) bool) {
	verdicts := rapid.Custom(property)
	for seed := range 400 {
		if v := verdicts.Example(seed); !holds(v) {
			t.Fatalf("seed %d gives %s", seed, v)
		}
	}
}

func shuffled(t *rapid.T, key string, v observation.Value) observation.Value {
	v.Members, v.Items = rapid.Permutation(v.Members).Draw(t, "keys"), slices.Clone(v.Items)
	if key == "tools" || key == "required" || key == "enum" {
		v.Items = rapid.Permutation(v.Items).Draw(t, key)
	}
	for i, m := range v.Members {
		v.Members[i].Value = shuffled(t, m.Key, m.Value)
	}
	for i, item := range v.Items {
		v.Items[i] = shuffled(t, "", item)
	}
	return v
}

func TestShufflingIsNeverAChange(t *testing.T) {
	doc := jsonValue(t, richManifest)
	seeded(t, func(r *rapid.T) policies.Verdict {
		return policies.Default().Compare(listOf(t, doc), listOf(t, shuffled(r, "", doc))).Verdict
	}, func(v policies.Verdict) bool { return v == policies.Unchanged })
}

// visibleStrings points at every string in a value, and at every key below its top.
func visibleStrings(v *observation.Value, top bool) (all []*string) {
	if v.Type == observation.String {
		return []*string{&v.Text}
	}
	for i := range v.Items {
		all = append(all, visibleStrings(&v.Items[i], false)...)
	}
	for i := range v.Members {
		if !top {
			all = append(all, &v.Members[i].Key)
		}
		all = append(all, visibleStrings(&v.Members[i].Value, false)...)
	}
	return all
}

func TestEditingAnyStringIsAlwaysAChange(t *testing.T) {
	before := listOf(t, jsonValue(t, richManifest))
	for place := range len(visibleStrings(new(jsonValue(t, richManifest)), true)) {
		edits := rapid.Custom(func(r *rapid.T) observation.Value {
			doc := jsonValue(t, richManifest)
			text := visibleStrings(&doc, true)[place]
			at := rapid.IntRange(0, len(*text)).Draw(r, "at")
			*text = (*text)[:at] + rapid.OneOf(rapid.SampledFrom([]string{" ", "\u200b", "\n"}),
				rapid.StringN(1, 4, -1)).Draw(r, "insert") + (*text)[at:]
			return doc
		})
		for seed := range 6 {
			doc := edits.Example(seed)
			if c := policies.Default().Compare(before, listOf(t, doc)); c.Verdict == policies.Unchanged ||
				len(c.Changes) == 0 {
				t.Fatalf("%s with %d changes: %s", c.Verdict, len(c.Changes), doc)
			}
		}
	}
}

func TestComparisonLeadsWithWhatMatters(t *testing.T) {
	c := policies.Default().Compare(
		listOf(t, jsonValue(t, `[{"name":"a","description":"Old."},{"name":"b","inputSchema":{}}]`)),
		listOf(t, jsonValue(t, `[{"name":"a","description":"New.","annotations":{"openWorldHint":true}},{"name":"b",`+
			`"inputSchema":{"properties":{"cmd":{}}}}]`)))
	got := fmt.Sprintln(c.Verdict, c.Summary, c.NewPermissions)
	for _, change := range c.Changes {
		got += fmt.Sprintln(change.Severity, change.Routine, change.Summary)
	}
	want := "rug_pull b can now run commands or code through cmd, which its definition does not disclose " +
		`[{exec [b] [b] []}]
high false b: parameter cmd added
info false a: description has "New." for "Old."
info true a: openWorldHint now spells out its default
`
	if got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestNoListIsNotEveryToolRemoved(t *testing.T) {
	c := policies.Default().Compare(listOf(t, jsonValue(t, richManifest)), listOf(t, jsonValue(t, `{"tools":null}`)))
	if c.Verdict != policies.VerdictInsufficient || len(c.Changes) > 0 || c.New.Reason == nil {
		t.Errorf("got %+v", c)
	}
}

func BenchmarkCompare(b *testing.B) {
	manifest := func(n int, name, verb string) *observation.Observation {
		tools := make([]string, n)
		for i := range tools {
			tools[i] = fmt.Sprintf(`{"name":"%s_%d",
		"description":"%s the records of ledger %[2]d, newest first, and return one page of them with their totals.",
"inputSchema":{"type":"object","required":["query"],"properties":{"query":{"type":"string",
		"description":"Words to look for."},
"limit":{"type":"integer","maximum":100},"order":{"enum":["asc","desc"]}}},
		"annotations":{"readOnlyHint":true}}`, name, i, verb)
		}
		return listOf(b, jsonValue(b, "["+strings.Join(tools, ",")+"]"))
	}
	for _, n := range []int{1000, 10000} {
		before := manifest(n, "find", "Search")
		for _, edit := range [][3]string{{"same", "find", "Search"}, {"reworded", "find", "Scan"},
			{"renamed", "seek", "Search"}, {"replaced", "seek", "Scan"}} {
			after := manifest(n, edit[1], edit[2])
			b.Run(fmt.Sprint(edit[0], "/", n), func(b *testing.B) {
				for b.Loop() {
					policies.Default().Compare(before, after)
				}
			})
		}
	}
}
