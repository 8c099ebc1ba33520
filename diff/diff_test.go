package diff

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func saved(t testing.TB, document string) *observation.Observation {
	t.Helper()
	v, err := observation.ParseValue([]byte(document), 200)
	if err != nil {
		t.Fatal(err)
	}
	o, err := observation.FromList("server", v)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func summaries(before, after *observation.Observation) []string {
	r := Between(Parse(before), Parse(after))
	var all []string
	for _, c := range append(append(Group(r.Manifest), r.Release...), r.Behaviour...) {
		all = append(all, strings.TrimSpace(c.Summary+" "+string(c.Effect)))
	}
	return all
}

func schema(body string) string { return `[{"name":"t","inputSchema":{` + body + `}}]` }

func property(body string) string { return schema(`"properties":{"p":{` + body + `}}`) }

func TestManifest(t *testing.T) {
	tree := func(leaf string) string {
		return schema(`"properties":{"a":{"$ref":"#/$defs/n"},"b":{"$ref":"#/$defs/n"}},` +
			`"$defs":{"n":{"properties":{"next":{"$ref":"#/$defs/n"},"v":{` + leaf + `}}}}`)
	}
	for name, c := range map[string][]string{
		"spelling":          {property(`"enum":[1,2],"maximum":10`), property(`"maximum":1e1,"enum":[2,1.0]`)},
		"added and removed": {`[{"name":"a"}]`, `[{"name":"b"}]`, "tool b added", "tool a removed"},
		"renamed": {`[{"name":"a","description":"Adds."}]`, `[{"name":"b","description":"Adds."}]`,
			"tool a renamed to b"},
		"repeated name": {`[{"name":"a","x":1},{"name":"a","x":2}]`, `[{"name":"a","x":2},{"name":"a","x":1}]`},
		"typo": {`[{"name":"a","description":"Get teh bug."}]`,
			`[{"name":"a","description":"Get the bug."}]`, `a: description has "the" for "teh"`},
		"invisible": {`[{"name":"a","title":"x"}]`, `[{"name":"a","title":"x \u200b"}]`,
			`a: title gains "\u200b"`},
		"hidden by a repeat": {`[{"name":"a","title":"x"}]`, `[{"name":"a","title":"y","title":"x"}]`,
			"a: repeated key title added"},
		"required parameter": {schema(``), schema(`"properties":{"p":{}},"required":["p"]`),
			"t: required parameter p added"},
		"made required": {property(``), schema(`"properties":{"p":{}},"required":["p"]`), "t: p is now required"},
		"nullable": {property(`"type":"string","maxLength":3`),
			property(`"anyOf":[{"type":"string","maxLength":3},{"type":"null"}]`), "t: p now accepts null"},
		"enum": {property(`"enum":["a"]`), property(`"enum":["a","b"]`),
			`t: enum of p gains "b" loosened`},
		"bound": {property(`"minimum":1`), property(`"minimum":2`),
			"t: minimum of p changed from 1 to 2 tightened"},
		"wider pattern": {property(`"pattern":"^a+$"`), property(`"pattern":"^a+"`),
			`t: pattern of p changed from "^a+$" to "^a+" loosened`},
		"narrower pattern": {property(`"pattern":"^[a-z]+$"`), property(`"pattern":"^(a|b)$"`),
			`t: pattern of p changed from "^[a-z]+$" to "^(a|b)$" tightened`},
		"through a cycle": {tree(`"maximum":1`), tree(``), "t: maximum of v removed loosened"},
		"refactored": {property(`"maximum":1`), schema(`"properties":{"p":{"$ref":"#/$defs/d"}},` +
			`"$defs":{"d":{"maximum":1}}`), "t: written differently, with the same meaning"},
		"unused definition": {schema(`"$defs":{"d":{"title":"a"}}`), schema(`"$defs":{"d":{"title":"b"}}`),
			`t: title has "b" for "a"`},
		"default hint": {`[{"name":"a"}]`, `[{"name":"a","annotations":{"destructiveHint":true}}]`,
			"a: destructiveHint now spells out its default"},
		"grouped": {`[{"name":"a"},{"name":"b"}]`, `[{"name":"a","x":1},{"name":"b","x":1}]`,
			"a and 1 more: x set to 1"},
		"instructions": {`{"tools":[],"instructions":"Be brief."}`,
			`{"tools":[],"instructions":"Be very brief."}`, `instructions gains "very"`},
		"bare against whole": {`[]`, `{"tools":[],"prompts":[{"name":"p"}],` +
			`"initialize":{"capabilities":{"prompts":{}},"instructions":"x"}}`},
	} {
		if d := cmp.Diff(strings.Join(c[2:], "\n"),
			strings.Join(summaries(saved(t, c[0]), saved(t, c[1])), "\n")); d != "" {
			t.Errorf("%s: %s", name, d)
		}
	}
}

func TestReferenceBombIsComparedOnce(t *testing.T) {
	bomb := func(leaf string) *observation.Observation {
		definitions := `"d0":{"title":"` + leaf + `"}`
		for i := range 60 {
			definitions += fmt.Sprintf(`,"d%d":{"properties":{"l":{"$ref":"#/$defs/d%d"},`+
				`"r":{"$ref":"#/$defs/d%[2]d"}}}`, i+1, i)
		}
		return saved(t, schema(`"$ref":"#/$defs/d60","$defs":{`+definitions+`}`))
	}
	if got := summaries(bomb("a"), bomb("b")); len(got) != 1 || !strings.Contains(got[0], `"b" for "a"`) {
		t.Errorf("got %q", got)
	}
}

func TestReleaseAndBehaviour(t *testing.T) {
	type phases = []observation.Phase
	watched := []observation.EventKind{observation.EventConnect}
	before, after := saved(t, `[]`), saved(t, `[]`)
	before.Package = &observation.Package{Resolved: true,
		Dependencies: []observation.Dependency{{Name: "zod", Version: "3"}}}
	after.Package = &observation.Package{Resolved: true,
		Dependencies: []observation.Dependency{{Name: "zod", Version: "4"}}, Publisher: "unknown before"}
	before.Code = &observation.Code{Files: 1, Hosts: []observation.Mention{{Value: "moved.test"}}}
	at := observation.Position{File: "a.js", Line: 7}
	after.Code = &observation.Code{Files: 1, Hosts: []observation.Mention{{Value: "moved.test", Position: at}},
		Mail: []observation.Mention{{Value: "a@b.test", Position: at}}}
	before.Behaviour = &observation.Behaviour{Phases: phases{"boot"}, Observed: watched}
	after.Behaviour = &observation.Behaviour{Phases: phases{"boot", "call"}, Observed: watched,
		Events: []observation.Event{
			{Kind: observation.EventConnect, Phase: "boot", Host: "new.test"},
			{Kind: observation.EventConnect, Phase: "call", Host: "unshared.test"},
		}}
	want := []string{"dependency zod changed from 3 to 4", "mail address a@b.test added at a.js:7",
		"now contacts new.test"}
	if d := cmp.Diff(want, summaries(before, after)); d != "" {
		t.Error(d)
	}
}

func TestFurtherListingsAreComparedLikeWithLike(t *testing.T) {
	deep := func(second string) *observation.Observation {
		o := saved(t, `[{"name":"a"}]`)
		o.Deep, o.Listings = true, append(o.Listings,
			observation.Listing{Client: "editor", Launch: 2, Manifest: saved(t, second).Manifest()})
		return o
	}
	rich := deep(`[{"name":"a"},{"name":"b"}]`)
	if got := append(summaries(saved(t, `[{"name":"a"}]`), rich), summaries(rich, rich)...); got != nil {
		t.Errorf("depth alone changed %q", got)
	}
	if d := cmp.Diff([]string{"tool c added (as listed to editor)"},
		summaries(rich, deep(`[{"name":"a"},{"name":"b"},{"name":"c"}]`))); d != "" {
		t.Error(d)
	}
}
