package recorder

import (
	"encoding/json"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Client is who the recorder says that it is.
type Client struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Capable declares roots, sampling and elicitation, as an editor does.
	Capable bool `json:"-"`
	// Apps declares the extensions for apps and skills, and elicitation.
	Apps bool `json:"-"`
}

// Popular returns widely used clients, by the names that they give servers. A
// deep probe always poses as the first.
func Popular() []Client {
	return []Client{
		{"claude-code", "2.1.0", true, false},
		{"cursor-vscode", "1.0.0", true, true},
		{"Visual Studio Code", "1.107.0", true, true},
		{"claude-ai", "0.1.0", true, true},
		{"codex-mcp-client", "0.77.0", true, false},
		{"cursor", "1.0.0", true, true},
		{"windsurf-client", "1.0.0", true, false},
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
			further = append(further, Client{Name: name, Version: "1.0.0", Capable: true})
		}
	}
	return further
}

func (c Client) elicits() bool { return c.Capable || c.Apps }

func (c Client) capabilities() json.RawMessage {
	declared, empty := params{}, json.RawMessage(`{}`)
	if c.Capable {
		declared["roots"], declared["sampling"] = json.RawMessage(`{"listChanged":true}`), empty
	}
	if c.elicits() {
		declared["elicitation"] = empty
	}
	if c.Apps {
		declared["extensions"] = encode(params{
			observation.AppsExtension:   json.RawMessage(`{"mimeTypes":["text/html;profile=mcp-app"]}`),
			observation.SkillsExtension: empty,
		})
	}
	return encode(declared)
}
