package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// TestLayers keeps the imports as docs/architecture.md draws them.
func TestLayers(t *testing.T) {
	const module = "github.com/mcpsonde/mcpsonde/"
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
	listing, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	must(t, err)
	for line := range strings.Lines(string(listing)) {
		fields := strings.Fields(line)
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
