package source

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Minor returns the second number of a version, or 0.
func Minor(version string) int {
	_, rest, _ := strings.Cut(version, ".")
	rest, _, _ = strings.Cut(rest, ".")
	minor, _ := strconv.Atoi(rest)
	return minor
}

// otherPythons returns the interpreters that are named by their version in
// PATH, and those that uv and pyenv have installed.
func otherPythons() (programs []string) {
	home, _ := os.UserHomeDir() // with no home there are none in it
	data := cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local/share"))
	patterns := []string{
		filepath.Join(
			cmp.Or(os.Getenv("UV_PYTHON_INSTALL_DIR"), filepath.Join(data, "uv/python")),
			"cpython-3.*/bin/python3",
		),
		filepath.Join(cmp.Or(os.Getenv("PYENV_ROOT"), filepath.Join(home, ".pyenv")), "versions/3.*/bin/python3"),
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		// A shim only leads to one of the versions above.
		if filepath.Base(dir) != "shims" {
			patterns = append(patterns, filepath.Join(dir, "python3.[0-9]"), filepath.Join(dir, "python3.[0-9][0-9]"))
		}
	}
	for _, pattern := range patterns {
		if found, err := filepath.Glob(pattern); err == nil && filepath.IsAbs(pattern) {
			programs = append(programs, found...)
		}
	}
	return programs
}

// alternative returns the host's interpreter that is nearest in version to the
// one refused, among those that a package accepts.
func (h Host) alternative(ctx context.Context, r Runtime, refused Toolchain, pkg *Package) (Toolchain, bool) {
	if r.others == nil || pkg.Accepts == nil {
		return Toolchain{}, false
	}
	var fitting []Toolchain
	for _, r.program = range r.others() {
		if t, err := h.Toolchain(ctx, r); err == nil && pkg.Accepts(t.Version) {
			fitting = append(fitting, t)
		}
	}
	if len(fitting) == 0 {
		return Toolchain{}, false
	}
	distance := func(t Toolchain) int {
		d := Minor(t.Version) - Minor(refused.Version)
		return max(d, -d)
	}
	return slices.MinFunc(fitting, func(a, b Toolchain) int { return distance(a) - distance(b) }), true
}
