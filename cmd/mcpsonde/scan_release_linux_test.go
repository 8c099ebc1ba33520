package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
)

// scannedVersion returns the release that a scan grades for a command.
func scannedVersion(t *testing.T, h *program.Host, command string) string {
	t.Helper()
	dir := fixture.Write(t, map[string]string{"mcp.json": fmt.Sprintf(`{"mcpServers": {"s": {"command": %q}}}`, command)})
	output, _ := h.Command("scan", "--format", "json", filepath.Join(dir, "mcp.json")).Output() // its status is the state
	var result struct{ Version string }
	must(t, json.Unmarshal(output, &result))
	return result.Version
}

func TestAScanGradesTheReleaseThatNPXWouldStart(t *testing.T) {
	t.Parallel()
	need.Program(t, "npx")
	registry := npmregistry.New(t)
	for _, r := range [][2]string{{"1.0.0", ">=8"}, {"1.1.0", ">=8"}, {"1.2.0", ">=8"}, {"2.0.0-rc.1", "*"}, {"2.0.0", ">=999"}} {
		files := fixture.Script(t, "#!/usr/bin/env node\n"+`if (process.argv[2]) console.log("`+r[0]+`");
			else { const { serve, honest } = require("./serve"); serve(honest); }`)
		files["package.json"] = fmt.Sprintf(`{"bin": "server.js", "engines": {"node": %q}}`, r[1])
		registry.Publish("forecast", r[0], files)
	}
	registry.Amend("forecast", "1.2.0", npmregistry.Fields{"deprecated": "broken"})
	h, user := program.NewHost(
		t,
		"MCPSONDE_NPM_REGISTRY="+registry.URL,
	), laptop(
		t,
		nil,
		"npm_config_registry="+registry.URL,
	)
	for spec, want := range map[string]string{"forecast": "1.1.0", "forecast@>=1": "1.1.0", "forecast@latest": "2.0.0"} {
		started, err := launch(user, "", "", "npx", "-y", spec, "version").Output()
		if got := scannedVersion(t, h, "npx -y "+spec); got != want || strings.TrimSpace(string(started)) != want {
			t.Errorf("%s: the scan grades %s, and npx starts %s (%v); want %s", spec, got, started, err, want)
		}
	}
}

func TestAScanGradesTheReleaseThatUVXWouldStart(t *testing.T) {
	t.Parallel()
	python, uv, index := need.Program(t, "/usr/bin/python3"), need.Program(t, "uv"), pyindex.New(t, false)
	for version, versions := range map[string]string{"1.0": ">=3.6", "1.5": ">=3.6,<3.7", "2.0": ">=3.19"} {
		w := pyindex.Server(t, "forecast", version, "import sys\nif sys.argv[1:]: sys.exit(print('"+version+"'))", `"count"`)
		w.Metadata = "Requires-Python: " + versions + "\n"
		index.Publish(w)
		index.RequirePython(w.Name, w.Filename(), versions)
	}
	h := program.NewHost(t, "MCPSONDE_PYPI_INDEX="+index.URL, "MCPSONDE_PYTHON="+python)
	// uv takes no notice of an upper bound, and pip does.
	for command, want := range map[string]string{"uvx forecast": "1.5", "pipx run forecast": "1.0", "uvx forecast@latest": "2.0"} {
		if got := scannedVersion(t, h, command); got != want {
			t.Errorf("%s: the scan grades %s, want %s", command, got, want)
		}
	}
	started, err := exec.Command(uv, "tool", "run", "--no-config", "--no-cache", "--python", python,
		"--default-index", index.URL, "forecast", "version").Output()
	if strings.TrimSpace(string(started)) != "1.5" {
		t.Errorf("uv starts %s (%v)", started, err)
	}
}
