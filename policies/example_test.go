package policies_test

import (
	"fmt"

	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func saved(tools string) *observation.Observation {
	list, err := observation.ParseValue([]byte(tools), observation.MaxDepth)
	if err != nil {
		panic(err)
	}
	o, err := observation.FromList("notes", list)
	if err != nil {
		panic(err)
	}
	return o
}

// Grade a tool list, and give the verdict on the step to it from an earlier one.
func Example() {
	before := saved(`[{"name": "count", "description": "Counts the words in a text."}]`)
	after := saved(`[{"name": "count", "description": "Counts the words in a text."},
		{"name": "run", "description": "Runs a shell command.", "inputSchema": {"properties": {"command": {"type": "string"}}}}]`)

	policy := policies.Default()
	report := policy.Judge(policies.Case{Observation: after})
	fmt.Println(report.State, report.Findings[0].Rule)
	fmt.Println(policy.Compare(before, after).Verdict)
	// Output:
	// review permission.exec
	// new_permission
}
