package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/mcpsonde/mcpsonde/"

// importsByPackage lists the binary's packages, each followed by its imports.
func importsByPackage(t *testing.T) [][]string {
	listing, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	must(t, err)
	var packages [][]string
	for line := range strings.Lines(string(listing)) {
		packages = append(packages, strings.Fields(line))
	}
	return packages
}

func TestEachFolderUsesOnlyThoseBelowIt(t *testing.T) {
	t.Parallel()
	folders := []string{"buildinfo", "text", "trust", "ledger", "app", "client", "daemon", "cli"}
	levelOf := func(pkg string) (int, bool) {
		path, internal := strings.CutPrefix(pkg, module+"internal/")
		folder, _, _ := strings.Cut(path, "/")
		return slices.Index(folders, folder), internal
	}
	for _, fields := range importsByPackage(t) {
		own, internal := levelOf(fields[0])
		if !internal {
			continue
		}
		if own < 0 {
			t.Errorf("%s is in no known folder", fields[0])
			continue
		}
		for _, imported := range fields[1:] {
			other, _ := levelOf(imported)
			reachesOut := slices.Contains([]string{"os", "net", "net/http", "os/exec", module + "prober"}, imported)
			if other > own || folders[own] == "trust" && reachesOut {
				t.Errorf("%s imports %s", fields[0], imported)
			}
		}
	}
}

// TestLayers keeps the imports as docs/architecture.md draws them.
func TestLayers(t *testing.T) {
	t.Parallel()
	// A package belongs to the first layer that holds it.
	layers := []struct {
		name    string
		imports []string
	}{
		{"prober/observation", nil},
		{"prober/capability", []string{"prober/observation"}},
		{"sandbox", nil},
		{"prober", []string{"sandbox", "prober/observation"}},
		{"diff", []string{"prober/observation", "prober/capability"}},
		{"policies", []string{"diff", "prober/observation", "prober/capability"}},
	}
	layerOf := func(pkg string) int {
		for i, layer := range layers {
			if strings.HasPrefix(pkg+"/", module+layer.name+"/") {
				return i
			}
		}
		return -1
	}
	for _, fields := range importsByPackage(t) {
		own := layerOf(fields[0])
		if own < 0 {
			continue
		}
		pure := !slices.Contains([]string{"sandbox", "prober"}, layers[own].name)
		for _, imported := range fields[1:] {
			other := layerOf(imported)
			allowed := other == own || other >= 0 && slices.Contains(layers[own].imports, layers[other].name)
			if strings.HasPrefix(imported, module) && !allowed ||
				pure && slices.Contains([]string{"os", "net/http", "os/exec"}, imported) {
				t.Errorf("%s imports %s", fields[0], imported)
			}
		}
	}
}
