package observation_test

import (
	"fmt"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Read a saved tools/list result, and go through what it lists.
func Example() {
	list, err := observation.ParseValue(
		[]byte(`{"tools": [{"name": "count", "description": "Counts words."}]}`),
		observation.MaxDepth,
	)
	if err != nil {
		panic(err)
	}
	o, err := observation.FromList("notes", list)
	if err != nil {
		panic(err)
	}
	for _, tool := range o.Manifest().Parse().Tools.All {
		fmt.Println(tool.Path, tool.Value.Get("description").Str())
	}
	// Output: /tools/count Counts words.
}
