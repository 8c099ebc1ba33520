//go:build linux

package prober_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func probePython(t *testing.T, prelude, readme string) *observation.Observation {
	w := pyindex.Server(t, "acme", "1", "import argparse, os, sys\np = argparse.ArgumentParser()\n"+prelude, `"count"`)
	w.Metadata = "\n" + readme
	p := newProber(t, prober.Options{Python: need.Program(t, "/usr/bin/python3")})
	return mustProbe(t, p, fixture.File(t, w.Filename(), w.Bytes(t)), prober.Request{})
}

func TestBootTacticsForPython(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, prelude, readme, want string }{
		{name: "a switch", want: "--writable", prelude: "p.add_argument('--writable', action='store_true')\n" +
			"p.parse_args().writable or sys.exit('Error: scratch stores require the --writable flag.')"},
		{name: "several options", want: "--colour placeholder --db-path /tmp/placeholder.db",
			prelude: "for o in 'host', 'url', 'token', 'user': p.add_argument('--' + o)\n" +
				"for o in 'colour', 'db-path': p.add_argument('--' + o, required=True)\n" +
				"open(p.parse_args().db_path, 'w')"},
		{name: "an option's choices", want: "--shade light",
			prelude: "p.add_argument('--shade', choices=['light', 'dark'], required=True); p.parse_args()"},
		{name: "a missing key", want: "ACME_FLAVOUR", prelude: "os.environ['acme_flavour'.upper()]"},
		{name: "a coloured line", want: "ACME_TOKEN",
			prelude: `os.getenv('acme_token'.upper()) or sys.exit('\x1b[31m' + 'acme_token'.upper() + '\x1b[0m is required')`},
		{name: "a settings class", want: "ACME_SHELF", readme: "Set ACME_SHELF and ACME_SPARE.",
			prelude: `os.getenv('acme_shelf'.upper()) or sys.exit('1 validation error\nshelf\n  Field required')`},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := probePython(t, c.prelude, c.readme)
			wantTools(t, o, "count")
			got := slices.Clone(o.Recipe.ExtraArgs)
			for _, v := range o.Recipe.Placeholders {
				got = append(got, v.Name)
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("recipe = %+v, want %s", o.Recipe, c.want)
			}
		})
	}
}

func TestAListMadeFromASetIsTheSameInEveryRun(t *testing.T) {
	t.Parallel()
	w := pyindex.Server(t, "acme", "1", "", `"".join(set("abcdefghijklmnop"))`)
	p := newProber(t, prober.Options{Python: need.Program(t, "/usr/bin/python3")})
	o := mustProbe(t, p, fixture.File(t, w.Filename(), w.Bytes(t)), prober.Request{Deep: true})
	if !o.Complete() || len(o.Listings) != 1 {
		t.Errorf("%d listings; failure %+v", len(o.Listings), o.Failure)
	}
}
