package sourcelines

import (
	"fmt"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
)

func TestEvidenceIsFoundWhereItWasWritten(t *testing.T) {
	const tools = "tool('a', 'Counts the words in it.')\ntool('b',\n  'Counts the words in it.')\n" +
		"tool('c', 'A text that is wrapped ' +\n  'over two lines.')\n"
	top := fixture.Write(t, map[string]string{
		".git/HEAD": "", "servers/x/package.json": "{}", "servers/x/src/tools.ts": tools, "servers/x/dist/tools.js": tools,
		"servers/x/node_modules/a/i.js": "Only in a dependency", "servers/x/src/pkg/main.py": "\n\ndef run_it(x): pass",
	})
	t.Chdir(top + "/servers")
	p := Read(top + "/servers/x")
	for _, c := range []struct{ location, excerpt, want string }{
		{"/tools/a/description", "Counts the words in it.", "src/tools.ts 1"},
		{"/tools/b/description", "…the words in it⟨U+200B⟩.", "src/tools.ts 3"},
		{"/instructions", "A text that is wrapped over two lines.", "src/tools.ts 4"},
		{"/tools/run_it/inputSchema", "x", "src/pkg/main.py 3"},
		{"pkg/main.py:2", "", "src/pkg/main.py 2"},
		{"dist/tools.js:4", "", "dist/tools.js 4"},
		{"package", "Only in a dependency", "package.json 1"},
	} {
		if at, _ := p.Find(c.location, c.excerpt); fmt.Sprint(at.Path, " ", at.Line) != "servers/x/"+c.want {
			t.Errorf("%s %q is at %v", c.location, c.excerpt, at)
		}
	}
	if at, found := Read(t.TempDir()).Find("package", ""); found {
		t.Errorf("an empty folder has %v", at)
	}
}
