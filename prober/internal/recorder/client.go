package recorder

import (
	"encoding/json"
	"slices"
)

// Client is who the recorder says that it is.
type Client struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Capable declares roots, sampling and elicitation, as an editor does.
	Capable bool `json:"-"`
}

// Popular returns widely used clients, by the names that they give servers. A
// deep probe always poses as the first.
func Popular() []Client {
	return []Client{
		{"claude-code", "2.1.0", true},
		{"cursor-vscode", "1.0.0", true},
		{"Visual Studio Code", "1.107.0", true},
		{"claude-ai", "0.1.0", true},
		{"codex-mcp-client", "0.77.0", true},
		{"cursor", "1.0.0", true},
		{"windsurf-client", "1.0.0", true},
	}
}

// Further returns the clients that a deep probe poses as after the first of
// [Popular]. They are in one order whatever that of the names, so that the same
// answers make the same evidence.
func Further(names []string) []Client {
	known := Popular()
	var further []Client
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		switch i := slices.IndexFunc(known, func(c Client) bool { return c.Name == name }); {
		case i > 0:
			further = append(further, known[i])
		case i < 0:
			further = append(further, Client{name, "1.0.0", true})
		}
	}
	return further
}

func (c Client) capabilities() json.RawMessage {
	if c.Capable {
		return json.RawMessage(`{"roots":{"listChanged":true},"sampling":{},"elicitation":{}}`)
	}
	return json.RawMessage(`{}`)
}
