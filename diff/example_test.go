package diff_test

import (
	"fmt"
	"log"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func saved(tools string) diff.Side {
	doc, err := observation.ParseValue([]byte(tools), observation.MaxDepth)
	if err != nil {
		log.Fatal(err)
	}
	o, err := observation.FromList("notes", doc)
	if err != nil {
		log.Fatal(err)
	}
	return diff.Parse(o)
}

// The order of an enum is no change, and a value that it gains is one.
func ExampleBetween() {
	before := saved(`[{"name": "notes", "inputSchema": {"properties": {"action": {"enum": ["list", "get"]}}}}]`)
	after := saved(`[
		{"name": "notes", "inputSchema": {"properties": {"action": {"enum": ["get", "list", "delete"]}}}},
		{"name": "share"}
	]`)
	for _, c := range diff.Between(before, after).Manifest {
		fmt.Printf("%s %s\n  %s\n", c.Kind, c.Path, c.Summary)
	}
	// Output:
	// changed /tools/notes/inputSchema/properties/action/enum
	//   notes: enum of action gains "delete"
	// added /tools/share
	//   tool share added
}
