package policies_test

import (
	"encoding/json"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// FuzzSchemas sends any two schemas through every rule and the diff.
func FuzzSchemas(f *testing.F) {
	f.Add(
		`{"properties":{"path":{"$ref":"#/$defs/a"}},"$defs":{"a":{"anyOf":[{"$ref":"#/$defs/a"},{"enum":["x",1.0]}]}}}`,
		`{"type":["object"],"required":["url"],"properties":{"path":true,"url":{"pattern":"^(a|b)+$","maxLength":1e3}},"additionalProperties":false}`,
	)
	f.Add(
		`{"$ref":"#"}`,
		`{"properties":{"command":null,"command":{"items":[{"$ref":"#/nowhere"}],"description":"Runs it."}},"allOf":7}`,
	)
	f.Fuzz(func(t *testing.T, a, b string) {
		var sides []*observation.Observation
		for _, schema := range []string{a, b} {
			list, err := observation.ParseValue([]byte(`[{"name":"tool","inputSchema":`+schema+`}]`), 200)
			if err != nil {
				return
			}
			o, err := observation.FromList("fuzz", list)
			if err != nil {
				return
			}
			sides = append(sides, o)
		}
		p := policies.Default()
		if c := p.Compare(sides[0], sides[0]); c.Verdict != policies.Unchanged {
			t.Errorf("a list against itself is %s", c.Verdict)
		}
		c := p.Compare(sides[0], sides[1])
		if same := sides[0].Digest() == sides[1].Digest(); same != (c.Verdict == policies.Unchanged) {
			t.Errorf("the verdict is %s, and the digests being equal is %t", c.Verdict, same)
		}
		if _, err := json.Marshal(p.Judge(policies.Case{Observation: sides[1], Previous: sides[0]})); err != nil {
			t.Error(err)
		}
	})
}
