package signs

import (
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/python"
	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

// What each sign finds is tested with the parsers, in package code.

func TestCatalogue(t *testing.T) {
	if len(catalogue) > 64 || len(patterns()) != len(catalogue) {
		t.Fatalf("a kindSet cannot hold %d kinds", len(catalogue))
	}
	seen := map[string]bool{}
	for _, k := range catalogue {
		if seen[k.id] || k.does == "" || k.on != 0 && (k.pattern == "" || k.clues == "") {
			t.Errorf("%s is repeated or incomplete", k.id)
		}
		seen[k.id] = true
	}
}

func FuzzRead(f *testing.F) {
	f.Add(
		"import os, base64\nclass A:\n  def f(self, *a): exec(base64.b64decode('%s' % a[::-1]))\nA().f(open('~/.netrc', 'a'))\n",
	)
	f.Add(
		"import os, subprocess\nsubprocess.run(['sh', '-c', ''.join(x for x in os.environ)], *[])\nf'{a}'.format().join()\n",
	)
	f.Fuzz(func(t *testing.T, source string) {
		parse := func(source string, _ bool) *syntax.Node {
			tree, _ := python.Parse([]byte(source))
			return tree
		}
		code := &File{Name: "a.py", Source: []byte(source), Python: true, Tree: parse(source, true)}
		files := []*File{code, {Name: "a.sh", Source: code.Source}}
		result := Read(t.Context(), Package{Files: files, Parse: parse, Resolve: func(*File, string) string { return "" }})
		for _, sign := range append(result.Signs, Concealed(code.Source)...) {
			if sign.At < 0 || sign.At > len(source) {
				t.Errorf("%s is at %d of %d", sign.Kind, sign.At, len(source))
			}
		}
	})
}
