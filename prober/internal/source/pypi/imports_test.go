package pypi

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
)

func TestOptionalImportsAreFollowedOnlySoFar(t *testing.T) {
	files := map[string]string{
		"app.py":            "def main():\n    import store\n",
		"store/__init__.py": "def load(\n    a,\n):\n    import small\n    import vast\nclass A:\n    import sure\n",
		"small.py":          "", "sure.py": "", "unused.py": "", "vast/__init__.py": "from . import m0\n",
	}
	const chain = 1000
	for i := range chain {
		files[fmt.Sprintf("vast/m%d.py", i)] = fmt.Sprintf("from .m%d import x\n", i+1)
	}
	site := fixture.Write(t, files)
	g := newImportGraph(site)
	g.addOwn([]string{"app.py"})
	reached := g.closure()
	for name, want := range map[string]bool{
		"store/__init__.py": true, "sure.py": true, "small.py": true, "vast/m1.py": true, "vast/m900.py": false, "unused.py": false,
	} {
		if slices.Contains(reached, name) != want {
			t.Errorf("%s: reached is %t", name, !want)
		}
	}
	g = newImportGraph(site)
	g.addOwn([]string{"vast/__init__.py"})
	if got := len(g.closure()); got != chain+1 {
		t.Errorf("plain imports led to %d files", got)
	}
}

func TestOnlyWheelsThatSurelyCannotFitAreLeftOffAPage(t *testing.T) {
	for platform, want := range map[string]bool{
		"any": false, "manylinux_2_17" + ownProcessor: false, "musllinux_1_2" + ownProcessor: false, "linux" + ownProcessor: false,
		"win_amd64.any": false, "macosx_11_0_arm64.manylinux1" + ownProcessor: false, "novel_1_0": false,
		"win_amd64": true, "macosx_11_0_x86_64": true, "manylinux_2_17_s390x.manylinux2014_s390x": true,
	} {
		if isForOtherMachines("a-1-py3-none-"+platform+".whl") != want {
			t.Errorf("%s: for other machines is %t", platform, !want)
		}
	}
}
