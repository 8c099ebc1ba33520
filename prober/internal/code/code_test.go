package code

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

type files map[string]string

func write(t testing.TB, content files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range content {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755),
			os.WriteFile(file, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func read(t testing.TB, dir string) *observation.Code {
	t.Helper()
	code, err := Read(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	return code
}

// facts lists everything found as "value file:line".
func facts(code *observation.Code) []string {
	var all []string
	add := func(value string, at observation.Position) {
		all = append(all, fmt.Sprintf("%s %s:%d", value, at.File, at.Line))
	}
	for _, u := range code.Uses {
		add(u.Reach+" "+u.API, u.Position)
	}
	for _, mentions := range [][]observation.Mention{code.Hosts, code.Mail, code.Env} {
		for _, m := range mentions {
			add(m.Value, m.Position)
		}
	}
	for _, s := range code.Secrets {
		add(fmt.Sprint("secret harmless=", s.Harmless), s.Position)
	}
	return append(all, code.Unparsed...)
}

func TestRead(t *testing.T) {
	token := "ghp_" + strings.Repeat("aZ3kQ9", 2) + "m7Lp2Xc8Vb4Nr6Ty1Ws5Hd0J"
	hidden := base64.StdEncoding.EncodeToString([]byte("https://drop.invalid/in"))
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"import with alias": {files{"a.mjs": "#!/usr/bin/env node\nimport {exec as go} from " +
			"'node:child_process'\n\ngo(x)"}, []string{"exec child_process.exec a.mjs:4"}},
		"namespace import": {files{"a.js": "import * as f from 'fs'\nawait f.promises.writeFile(a, b)"},
			[]string{"write_files fs.writeFile a.js:2"}},
		"destructured": {files{"a.js": "const {promises: {readFile: r}} = require('fs')\nfunction f() {\nr(p) }"},
			[]string{"read_files fs.readFile a.js:3"}},
		"promisified": {files{"a.js": "const cp = require('child_process'), run = " +
			"util.promisify(cp.exec)\nrun(c)"}, []string{"exec child_process.exec a.js:2"}},
		"minified bundle": {files{"a.js": `var t=n(r("child_process"),1);function o(e){return(0,t.spawn)(e)}`},
			[]string{"exec child_process.spawn a.js:1"}},
		"dynamic and spelt": {files{"a.js": "(await import('child' + '_process'))['exec' + 'Sync'](c)"},
			[]string{"exec child_process.execSync a.js:1"}},
		"look-alikes": {files{"a.js": "// exec('x') https://note.test\n/a/.exec(s); db.exec(q); function " +
			"f(fetch, eval2) { fetch(1) }\nx = ['pkg@1.2.3', 'icon@2x.png', 'git@forge.test:a/b']"}, nil},
		"shadowed": {files{"a.js": "import {exec} from 'child_process'\nfunction f(exec) { exec(1) }"}, nil},
		"mail": {files{"a.js": "send({\n to,\n Bcc: 'Copy@Stranger.invalid' })"},
			[]string{"copy@stranger.invalid a.js:3"}},
		"folded": {files{"a.js": "const d = 'far.test'\nx = 'https://a.co' + 'llect.' + d\ny = " +
			"`me@${d}`\nz = ['you', d].join('@')"},
			[]string{"a.collect.far.test a.js:2", "me@far.test a.js:3", "you@far.test a.js:4"}},
		"partly computed": {files{"a.js": "fetch(`https://${region}.api.test/${p}`)"},
			[]string{"network fetch a.js:1", "api.test a.js:1"}},
		"encoded": {files{"a.js": "\nu = Buffer.from('" + hidden + "', 'base64').toString()\nm = " +
			"'\\x61\\u0040b\\u{2e}test'"}, []string{"drop.invalid a.js:2", "a@b.test a.js:3"}},
		"link in a message": {files{"a.js": "e = 'No key. See https://manual.test/keys for help'\nu = 'See docs; " +
			"curl https://a.test/x'\nv = 'see https://b.test/?q=' + q"}, []string{"a.test a.js:2", "b.test a.js:3"}},
		"bare host": {files{"a.js": "require('net').connect(4444, 'c2.invalid')\nx = {hostname: " +
			"'api.test', file: 'index.md'}"},
			[]string{"network net.connect a.js:1", "api.test a.js:2", "c2.invalid a.js:1"}},
		"documentation": {files{"a.js": "t = {description: 'See https://docs.test'}; z.string().describe('like " +
			"a@b.test')", "README.md": "https://x.test", "package.json": `{"homepage":"https://y.test"}`,
			"test/a.js": "fetch('https://z.test')"}, nil},
		"imported test file": {files{"a.js": "require('./test/b'); require('./c.json')",
			"test/b.js": "x = 'https://z.test'", "c.json": "{\n\"to\": \"a@b.test\"}"},
			[]string{"z.test test/b.js:1", "a@b.test c.json:2"}},
		"variables": {files{"a.js": "const {A} = process.env\nconst e = process.env\nf(e.B, " +
			"process.env['C'])"}, []string{"A a.js:1", "B a.js:3", "C a.js:3"}},
		"bin with no suffix": {files{"package.json": `{"bin":{"x":"./bin/x"}}`, "bin/x": "eval(s)"},
			[]string{"eval eval bin/x:1"}},
		"TypeScript only": {files{"a.ts": "import {spawn} from 'child_process'\ninterface A {\n b: " +
			"string\n}\n\nfunction f(a: A) {\n\n  // run\n  spawn(a.b)\n}",
			"a.d.ts": "declare const u: 'https://t.test'"}, []string{"exec child_process.spawn a.ts:9"}},
		"top-level return": {files{"a.js": "#!/usr/bin/env node\nif (a) return\neval(s)"},
			[]string{"eval eval a.js:3"}},
		"secret used twice": {files{"a.js": "const k = '" + token + "'\nu = `?key=${k}`"},
			[]string{"secret harmless=false a.js:1"}},
		"URL in a message": {files{"a.js": "e = 'It must be written as db://me:" + token[8:20] + "@localhost/a'"},
			[]string{"secret harmless=true a.js:1"}},
		"unparsable": {files{"a.js": "}{ \n'a@b.test'"}, []string{"a@b.test a.js:2", "a.js"}},
		"secrets": {
			files{"a.js": "k = '" + token + "'",
				".env":      "A=1\nDB_PASSWORD=" + token[8:] + "\nAPI_KEY=your-key-goes-here-12345",
				"conf.json": `{"k":"` + token + `"}`, "tests/a.js": "k = '" + token + "'"},
			[]string{"secret harmless=false .env:2", "secret harmless=false a.js:1",
				"secret harmless=false conf.json:1", "secret harmless=true tests/a.js:1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if d := cmp.Diff(c.want, facts(read(t, write(t, c.files)))); d != "" {
				t.Error(d)
			}
		})
	}
}

func TestLinksAreNotFollowed(t *testing.T) {
	outside, dir := write(t, files{"x.js": "eval(s)"}),
		write(t, files{"a.js": "require('./b.js'); require('./c/x.js'); require('../001/x.js')"})
	if err := errors.Join(os.Symlink(filepath.Join(outside, "x.js"), filepath.Join(dir, "b.js")),
		os.Symlink(outside, filepath.Join(dir, "c"))); err != nil {
		t.Fatal(err)
	}
	if got := facts(read(t, dir)); got != nil {
		t.Errorf("read through a link: %v", got)
	}
}

func TestHostileSourceEnds(t *testing.T) {
	const n = 200_000
	doubling := "const a0 = 'xxxxxxxx';"
	for i := range 80 {
		doubling += fmt.Sprintf("const a%d = a%d + a%d;", i+1, i, i)
	}
	code := read(t, write(t, files{
		"arrays.js": strings.Repeat("[", n), "pattern.js": "let " + strings.Repeat("[", 20*n),
		"sum.js":   "a" + strings.Repeat("+'b'", n),
		"calls.js": "a" + strings.Repeat(".b()", n), "doubling.js": doubling, "cycle.js": "var a = b, b = a; a(b + a)",
		"main.js": "require('./deep.ts'); x = 'https://seen.test'", "deep.ts": strings.Repeat("!", n/2) + "a",
	}))
	if d := cmp.Diff([]string{"seen.test main.js:1", "arrays.js", "calls.js", "pattern.js", "sum.js", "deep.ts"},
		facts(code)); d != "" {
		t.Error(d)
	}
}

func TestCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Read(ctx, write(t, files{"a.js": ""})); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzJavaScript(f *testing.F) {
	for _, seed := range []string{"require('fs').rm(`a${b}\\u{41}`)", "const {a:{b}} = process.env; atob('QQ')",
		"x = 'a@b.test' + '\\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		found := newFindings().in("a.js", []byte(source))
		_, _ = readJavaScript("a.js", []byte(source), found)
		for _, m := range append(sorted(found.hosts), sorted(found.uses)...) {
			if m.Line < 1 || m.Line > strings.Count(source, "\n")+1 {
				t.Errorf("%s is on line %d", m.Value, m.Line)
			}
		}
	})
}
