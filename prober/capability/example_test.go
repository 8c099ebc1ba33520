package capability_test

import (
	"fmt"
	"log"

	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The tool owns up to writing a file. Only a parameter's name shows that it can
// also call an address.
func ExampleOf() {
	tool, err := observation.ParseValue([]byte(`{
		"name": "save_note",
		"description": "Write a note to a file.",
		"inputSchema": {"type": "object", "properties": {"path": {"type": "string"}, "webhook": {"type": "string"}}}
	}`), observation.MaxDepth)
	if err != nil {
		log.Fatal(err)
	}
	for _, g := range capability.Of(tool).Grants {
		fmt.Printf("%s through %s, disclosed: %t\n", g.Capability, g.Inputs[0].Name, g.Disclosed != 0)
	}
	// Output:
	// write_files through path, disclosed: true
	// network through webhook, disclosed: false
}
