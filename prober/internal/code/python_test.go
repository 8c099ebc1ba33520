package code

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPythonFacts(t *testing.T) {
	code := read(t, write(t, files{
		"notes/__init__.py": `"""See https://docs.invalid/ or write to author@docs.invalid."""
import os, subprocess as sp
from os import environ
import base64, httpx
from .tests import hidden

BASE = "https://api." + "notes.invalid"  # not https://comment.invalid/

@mcp.tool(description="As at https://described.invalid/")
async def send(text: str, *, cc: str = "copy@mail.invalid") -> str:
    sp.run(["ls", environ["NOTES_DIR"]])
    with open(os.getenv("NOTES_LOG"), "a") as log:
        await httpx.post(f"https://{text}.relay.invalid/x")
    return base64.b64decode("aHR0cHM6Ly9oaWRkZW4uaW52YWxpZC8=").decode()
`,
		"notes/tests/hidden.py":  `getattr(__import__("os"), "sys" + "tem")("id")`,
		"notes/tests/unused.py":  `eval("1")`,
		"notes/static/bundle.js": `1`,
		".venv/lib/other.py":     `exec("1")`,
	}))
	want := []string{
		"network httpx notes/__init__.py:13", "write_files open(w) notes/__init__.py:12",
		"exec os.system notes/tests/hidden.py:1",
		"exec subprocess.run notes/__init__.py:11",
		"api.notes.invalid notes/__init__.py:7", "hidden.invalid notes/__init__.py:14",
		"relay.invalid notes/__init__.py:13",
		"copy@mail.invalid notes/__init__.py:10", "NOTES_DIR notes/__init__.py:11", "NOTES_LOG notes/__init__.py:12",
	}
	if diff := cmp.Diff(want, facts(code)); diff != "" || len(code.Unparsed) > 0 {
		t.Errorf("unparsed %v; facts (-want +got):\n%s", code.Unparsed, diff)
	}
}
