package taint_test

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// handler is the body of a tool with the arguments x and y. want names the sink that x
// reaches, with "?" if the flow is doubtful, and is empty if there must be no flow.
type handler struct{ name, body, want string }

func wantFlows(t *testing.T, file, opening, closing string, handlers []handler) {
	for _, h := range handlers {
		t.Run(h.name, func(t *testing.T) {
			a := audit(t, []txtar.File{{Name: file, Data: []byte(opening + h.body + closing)}})
			if a.Handlers != 1 || len(a.Unparsed) > 0 {
				t.Fatalf("%d handlers were found, and %v is unparsed", a.Handlers, a.Unparsed)
			}
			var got []string
			for _, f := range a.Flows {
				flow := string(f.Sink)
				if f.Argument != "x" {
					flow += " from " + f.Argument
				}
				if f.Doubt != "" {
					flow += "?"
				}
				got = append(got, flow)
			}
			if strings.Join(got, ", ") != h.want {
				t.Errorf("the flows are %q, want %q", got, h.want)
			}
		})
	}
}

func TestWhichChecksStopAFlowInJavaScript(t *testing.T) {
	const opening = `import { execSync } from "child_process"; import fs from "fs"; import path from "path";
		server.tool("t", { x: z.string(), y: z.string() }, async ({ x, y }) => {
	`
	const list = `execSync("ls " + x);`
	wantFlows(t, "server.js", opening, "\n});", []handler{
		{"no check", list, "command"},
		{"an anchored pattern", `if (!/^\w+$/.test(x)) return;` + list, ""},
		{"a pattern open at its start", `if (!/\w+$/.test(x)) return;` + list, "command"},
		{"a pattern open at its end", `if (!/^\w+/.test(x)) return;` + list, "command"},
		{"anchors on different alternatives", `if (!/^a|\w+$/.test(x)) return;` + list, "command"},
		{"anchors round both alternatives", `if (!/^(a|\w+)$/.test(x)) return;` + list, ""},
		{"anchors that hold for one line", `if (!/^\w+$/m.test(x)) return;` + list, "command"},
		{"the same in a constructor", `if (!new RegExp("^[a-z]+$", "m").test(x)) return;` + list, "command"},
		{"a constructor with another flag", `if (!new RegExp("^[a-z]+$", "i").test(x)) return;` + list, ""},
		{"a pattern that admits anything", `if (!/^.+$/.test(x)) return;` + list, "command"},
		{"a pattern that admits one separator", `if (!/^[\w;]+$/.test(x)) return;` + list, "command?"},
		{"a check that comes too late", list + `if (!/^\w+$/.test(x)) return;`, "command"},
		{"a check that only logs", `if (!/^\w+$/.test(x)) console.error("odd");` + list, "command"},
		{"a check the wrong way round", `if (/^\w+$/.test(x)) return;` + list, "command"},
		{"a check of another argument", `if (!/^\w+$/.test(y)) return;` + list, "command"},
		{"a check on one branch", `if (y) { if (!/^\w+$/.test(x)) return; }` + list, "command"},
		{"a check that another argument can skip", `if (y && !/^\w+$/.test(x)) return;` + list, "command"},
		{"a check that either argument can fail", `if (!y || !/^\w+$/.test(x)) return;` + list, ""},
		{"a list of allowed values", `if (!["a", "b"].includes(x)) return;` + list, ""},
		{"a constant in its place", `x = "notes";` + list, ""},
		{"every other character removed", `x = x.replace(/[^\w]/g, "");` + list, ""},
		{"only the first removed", `x = x.replace(/[^\w]/, "");` + list, "command?"},
		{"a cleaned copy that is not used", `const clean = x.replace(/[^\w]/g, "");` + list, "command"},
		{"a base name in a command", `x = path.basename(x);` + list, "command"},
		{"a base name in a path", `fs.readFileSync("/srv/" + path.basename(x));`, ""},
		{
			"a prefix of a resolved path",
			`const p = path.resolve("/srv", x); if (p.startsWith("/srv/")) fs.readFileSync(p);`,
			"",
		},
		{
			"a prefix of a path with its dots",
			`const p = "/srv/" + x; if (p.startsWith("/srv/")) fs.readFileSync(p);`,
			"path?",
		},
		{"JSON in code", `eval("f(" + JSON.stringify(x) + ")");`, ""},
		{"JSON in a command", `execSync("ls " + JSON.stringify(x));`, "command?"},
		{"doubled quotes in a query", `db.query("SELECT * FROM a WHERE b = '" + x.replace(/'/g, "''") + "'");`, ""},
		{"doubled quotes in a command", `execSync("ls " + x.replace(/'/g, "''"));`, "command"},
	})
}

func TestWhichChecksStopAFlowInPython(t *testing.T) {
	const opening = "import os, re, shlex, subprocess\n@mcp.tool()\ndef t(x: str, y: str):\n  "
	const list = "\n  os.system('ls ' + x)"
	wantFlows(t, "server.py", opening, "\n", []handler{
		{"no check", "pass" + list, "command"},
		{"a whole match", `if not re.fullmatch(r"\w+", x): return` + list, ""},
		{"a match of the start", `if not re.match(r"\w+", x): return` + list, "command"},
		{"a match to the end", `if not re.match(r"\w+\Z", x): return` + list, ""},
		{"a search for the end", `if not re.search(r"\w+\Z", x): return` + list, "command"},
		{"anchors that hold for one line", `if not re.match(r"^\w+$", x, re.MULTILINE): return` + list, "command"},
		{"the same when compiled", `if not re.compile(r"^\w+$", flags=re.M).match(x): return` + list, "command"},
		{"the same among other flags", `if not re.match(r"^\w+$", x, re.I | re.M | re.A): return` + list, "command"},
		{"white space, which may be a line break", `if not re.fullmatch(r"[\w\s]+", x): return` + list, "command?"},
		{"spaces alone", `if not re.fullmatch(r"[\w ]+", x): return` + list, ""},
		{"a whole match with that flag", `if not re.fullmatch(r"^\w+$", x, re.M): return` + list, ""},
		{"letters and digits", `if not x.isalnum(): raise ValueError()` + list, ""},
		{"a check of another argument", `if not y.isalnum(): raise ValueError()` + list, "command"},
		{"a check of its type", `if not isinstance(x, str): return` + list, "command"},
		{"trimming", `x = x.strip().lower()` + list, "command"},
		{"a quoted copy that is not used", `shlex.quote(x)` + list, "command"},
		{"shell quotes in a command", `x = shlex.quote(x)` + list, ""},
		{"shell quotes in a path", `open("/srv/" + shlex.quote(x))`, "path"},
		{"shell quotes in code", `eval("1 + " + shlex.quote(x))`, "eval"},
		{"a program's argument", `subprocess.run(["ls", x], shell=False)`, ""},
		{"the program itself", `subprocess.run([x, "-l"])`, "command"},
		{"an interpreter's script", `subprocess.run(["python3", "-c", "print(" + x + ")"])`, "eval"},
		{"no way up", "if '..' in x: return\n  open('/srv/' + x)", ""},
		{"no way up, in a command", `if ".." in x: return` + list, "command"},
	})
}
