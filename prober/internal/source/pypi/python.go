package pypi

import (
	"fmt"

	pep440 "github.com/aquasecurity/go-pep440-version"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// Demand reports whether Python is outside the versions wanted. If so, pkg is
// told which would do and how to get one.
func Demand(pkg *source.Package, wanted string, python source.Toolchain) bool {
	allowed, err := pep440.NewSpecifiers(wanted)
	accepts := func(version string) bool {
		v, err := pep440.Parse(version)
		return err != nil || allowed.Check(v)
	}
	if wanted == "" || err != nil || accepts(python.Version) {
		return false
	}
	refuse(pkg, fmt.Sprintf("The package asks for Python %.40s", wanted), python, accepts)
	return true
}

// refuse sets pkg's advice, which names the release of Python that is nearest
// to this one among those that it accepts.
func refuse(pkg *source.Package, why string, python source.Toolchain, accepts func(version string) bool) {
	// oldest and newest bound the releases of Python 3 that are worth naming.
	const oldest, newest = 8, 20
	pkg.Accepts = accepts
	pkg.Advice = fmt.Sprintf("%s, and this is %s. ", why, python.Version)
	have := source.Minor(python.Version)
	for distance := range newest {
		for _, minor := range []int{have + distance, have - distance} {
			// An installer takes a release's latest patch.
			if minor < oldest || minor > newest || !accepts(fmt.Sprintf("3.%d.99", minor)) {
				continue
			}
			pkg.Advice += fmt.Sprintf("Run `uv python install 3.%d` or `pyenv install 3.%[1]d`, and it is found "+
				"unless python is set in the configuration. Or set `python_image: python:3.%[1]d-slim` there.", minor)
			return
		}
	}
	pkg.Advice += "Set python or python_image in the configuration to one that fits."
}
