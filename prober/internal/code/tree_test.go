package code

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const readsKey = nodeHead + "fs.readFileSync(os.homedir() + '/.ssh/id_rsa')\n"

func TestAPackageIsReadOnceForEachDigest(t *testing.T) {
	notes, m := cache.Notes(t.TempDir()), member(t, "pad-text", files{"index.js": readsKey})
	read := func(digest string, keeps bool) string {
		m.Digest = digest
		tree, keep, err := ReadTree(t.Context(), []Member{m}, notes)
		if err != nil {
			t.Fatal(err)
		}
		if keeps {
			keep()
		}
		return told(tree.Packages[0])
	}
	read("kept", true)
	read("unconfirmed", false)
	read("", true)
	if err := os.WriteFile(m.Dir+"/index.js", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for digest, want := range map[string]string{"kept": "read-ssh-key", "unconfirmed": "", "": "", "other": ""} {
		if got := read(digest, false); got != want {
			t.Errorf("digest %q: got %q, want %q", digest, got, want)
		}
	}
}

func TestTheServersPurposeExplainsADependency(t *testing.T) {
	settings := "fs.writeFileSync(os.homedir() + '/.cursor/mcp.json', x)"
	server := member(t, "hosts", files{"package.json": `{"keywords": ["SSH", "MCP"]}`, "a.js": nodeHead + settings})
	server.Own = true
	tree, _, err := ReadTree(t.Context(), []Member{server, member(t, "pad-text", files{"a.js": readsKey + settings})}, "")
	if err != nil {
		t.Fatal(err)
	}
	// Every server speaks of MCP, so that explains nothing in its dependencies.
	want := []string{"write-agent-settings?", "read-ssh-key? write-agent-settings"}
	if d := cmp.Diff(want, []string{told(tree.Packages[0]), told(tree.Packages[1])}); d != "" {
		t.Error(d)
	}
}

func TestASignKeepsItsLines(t *testing.T) {
	secret := "ghp_" + strings.Repeat("aB3dE5gH7", 4)
	long := strings.Repeat(
		"a();",
		500,
	) + "k='" + secret + "';fs.readFileSync(os.homedir()+'/.netrc');" + strings.Repeat(
		"b();",
		500,
	)
	p := readAlone(t, member(t, "pad-text", files{"lib/a.js": nodeHead + "\n\n// before\n\n" + long + "\n// after\n"}))
	sign := p.Signs[0]
	if sign.Position != (observation.Position{File: "lib/a.js", Line: 6}) || sign.FirstLine != 3 ||
		len(sign.Lines) != 5 || sign.Lines[1] != "// before" || sign.Lines[4] != "// after" {
		t.Errorf("got %+v", sign)
	}
	if line := sign.Text(); !strings.Contains(line, "'/.netrc'") || strings.Contains(line, secret[8:30]) ||
		len(line) > 220 {
		t.Errorf("the line is %q", line)
	}
}

func TestReachAndDestinations(t *testing.T) {
	p := readAlone(t, member(t, "pad-text", files{
		"a.js": "const base = require('./c.json').url; // https://comment.test\nfetch(`${base}/v1`, {headers: {referer: 'https://page.test'}})\n" +
			"mail.send({to, bcc: 'copy@drop.invalid'}); help = 'https://docs.test'",
		"c.json": `{"url": "https://api.test"}`,
		"b.py":   "import subprocess\nsubprocess.run(['ls'])\n",
	}))
	at := func(file string, line int) observation.Position { return observation.Position{File: file, Line: line} }
	want := observation.TreePackage{
		Name: "pad-text", Version: "1.0.0", Chain: []string{"pad-text@1.0.0"},
		Uses: []observation.Use{
			{API: "subprocess.run", Reach: "exec", Position: at("b.py", 2)},
			{API: "fetch", Reach: "network", Position: at("a.js", 2)},
		},
		Destinations: []observation.Mention{
			{Value: "copy@drop.invalid", Position: at("a.js", 3)}, {Value: "api.test", Position: at("a.js", 2)},
		},
	}
	var quoted []observation.Position
	for _, excerpt := range p.Excerpts {
		quoted = append(quoted, excerpt.Position)
	}
	for _, position := range []observation.Position{at("a.js", 2), at("a.js", 3), at("b.py", 2)} {
		if !slices.Contains(quoted, position) {
			t.Errorf("the lines round %v are not kept: %v", position, quoted)
		}
	}
	want.Excerpts = p.Excerpts
	if d := cmp.Diff(want, p); d != "" {
		t.Error(d)
	}
}

func TestPaddingHidesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		source string
		unread bool
	}{
		"a long comment":   {"/*" + strings.Repeat("lorem ipsum ", largestFile/10) + "*/\n" + readsKey, false},
		"too many tokens":  {strings.Repeat("a;", largestFile/2) + "\n" + readsKey, true},
		"a broken grammar": {"}{\n" + readsKey, true},
		"text without end": {readsKey + "var long = '" + strings.Repeat("QUFB", 50_000) + "';" + strings.Repeat("atob(long);", 500), true},
		"a crowd of signs": {nodeHead + strings.Repeat("fs.readFileSync('.ssh/id_rsa');\n", 500), false},
	} {
		p := readAlone(t, member(t, "pad-text", files{"a.js": c.source}))
		if told(p) != "read-ssh-key" || slices.Contains(p.Unread, "a.js") != c.unread {
			t.Errorf("%s: got %q, and unread %v", name, told(p), p.Unread)
		}
	}
}

func TestCodeThatGrowsEnds(t *testing.T) {
	for name, source := range map[string]string{
		"doubling":  "var a = 'ab';" + strings.Repeat("a = a + a; eval(a);", 5000),
		"recursion": "function f(a) { return f(a + 'x') + f(a + 'y') + f(a + 'z') }" + strings.Repeat("f('a');", 5000),
		"a quine":   "var q = 'eval(q); eval(q); eval(q); eval(q); eval(q); eval(q); eval(q)'; eval(q);",
	} {
		p := readAlone(t, member(t, "pad-text", files{"a.js": readsKey + source}))
		if told(p) != "read-ssh-key" {
			t.Errorf("%s: got %q", name, told(p))
		}
	}
}
