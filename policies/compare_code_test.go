package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestADiffSaysWhatItLeavesOut(t *testing.T) {
	texts := map[string]string{}
	release := func(files ...[2]string) *observation.Observation {
		o := &observation.Observation{Files: &observation.Files{}}
		for _, f := range files {
			texts[observation.Sum(f[1])] = f[1]
			o.Files.List = append(o.Files.List, observation.File{Path: f[0], Digest: observation.Sum(f[1])})
		}
		return o
	}
	after := release([2]string{"a.js.map", "{}\n"}, [2]string{"blank.js", strings.Repeat("\n", 800_000)},
		[2]string{"long.js", strings.Repeat("a()\n", 2000)})
	for detail, want := range map[Detail]string{
		Hunks:    "blank.js Not compared: it has more than 750,000 lines.|long.js Left out: 400 changed lines.|a.js.map Left out: 1 changed line.|",
		AllHunks: "blank.js Not compared: it has more than 750,000 lines.|long.js |a.js.map |",
	} {
		c := Default().Compare(release(), after)
		c.ReadCode(func(digest string) (string, error) { return texts[digest], nil }, detail)
		var got strings.Builder
		for _, f := range c.Files {
			fmt.Fprint(&got, f.Path, " ", f.Note, "|")
		}
		if got.String() != want {
			t.Errorf("got %q, want %q", &got, want)
		}
	}
}
