package pypi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
)

func TestWhatIsLeftOfAMarker(t *testing.T) {
	for marker, want := range map[string]condition{
		``:                              always,
		`python_version < "3.9"`:        never,
		`"3.9" < python_version`:        always,
		`python_full_version < "3.12"`:  always,
		`python_full_version=="3.11.4"`: `python_full_version == "3.11.4"`,
		`extra == "Dev_Tools" and os_name == "nt"`:           `os_name == "nt"`,
		`extra == "docs" or os_name not in "nt"`:             `os_name not in "nt"`,
		`(os_name == "nt" or os_name == "x") and extra=="a"`: never,
		`os_name == "extra == 'docs'"`:                       `os_name == "extra == 'docs'"`,
		`extra == "docs" and (`:                              always,
	} {
		if got := parseRequirements([]string{"a[b]>=1;" + marker})[0].when(11, "dev-tools"); got != want {
			t.Errorf("%s leaves %q, want %q", marker, got, want)
		}
	}
}

func TestEveryFileOfASiteHasAnOwner(t *testing.T) {
	tree := fixture.Write(t, map[string]string{
		"site/a-1.dist-info/RECORD": "a/one.py,,\nspace/a/one.py,,\n\"a,b.pth\",,\n../../outside,,\n",
		"site/b-2.dist-info/RECORD": "space/b.py,,\n",
		"site/a/one.py":             "", "site/a/unlisted.py": "", "site/a,b.pth": "import a",
		"site/space/a/one.py": "", "site/space/b.py": "", "site/space/stray.py": "", "outside": "",
	})
	all, unclaimed := ReadSite(tree, "site")
	got := []string{fmt.Sprint(unclaimed)}
	for _, d := range all {
		got = append(got, fmt.Sprint(d.ID(), d.Paths, len(d.Scripts)))
	}
	const want = "[space/stray.py] a@1[a a,b.pth a-1.dist-info space/a] 1 b@2[b-2.dist-info space/b.py] 0"
	if strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzRequirement(f *testing.F) {
	f.Add(`a[b, c] (>=1) ; (python_version < "3.9" or 'x' in os_name) and extra == "d"`)
	f.Fuzz(func(t *testing.T, line string) {
		for _, r := range parseRequirements([]string{line}) {
			if left := r.when(11, ""); !validName(r.name) || len(left) > 3*len(line)+len(never) {
				t.Errorf("%+v leaves %q", r, left)
			}
		}
	})
}
