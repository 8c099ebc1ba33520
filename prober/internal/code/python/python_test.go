package python

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

func called(tree *syntax.Node) (names []string) {
	tree.Walk(func(n *syntax.Node) bool {
		if n.Is(syntax.Call) {
			names = append(names, n.Kid(0).Last())
		}
		return true
	})
	return names
}

// Each holds a call of found in a place that takes some parsing to reach.
var modern = []string{
	`x = f"{a!r:>{width}} {{literal}} {d["k"]} {f'{found()}'} {x = } {a != b}"`,
	"async def f[T: int](a, /, *b, c: list[T] = (), **d) -> T | None:\n\tasync with a as b, c as (d, " +
		"e):\n\t\tawait found()",
	"with (\n  a as b,\n  found() as c,\n):\n  pass",
	"match = 1\nmatch match:\n  case {'k': [a, *b]} | Point(x=0) as p if a: pass\n  case _: found()",
	"if (n := len(a)) > 1 and not b is not None: pass\nelif a[1:2, ::3]: pass\nelse: found()",
	"try: pass\nexcept* (A, B) as e: raise C from e\nelse: pass\nfinally: found()",
	"x = {k: v async for k, v in y if k not in z for w in found()}",
	"\ufeffclass A(B, metaclass=M):\r\n  x: int\r\n  y = lambda a=1, *b: 1 + \\\r\n    found()\r\n",
	"type Pair[T] = tuple[T, T]\nfrom ..a.b import (c as d, e,)\nprint(rb'\\'', '''\n'\"''', found())",
}

func TestModernSyntax(t *testing.T) {
	for _, source := range modern {
		if tree, err := Parse([]byte(source)); err != nil || !slices.Contains(called(tree), "found") {
			t.Errorf("%q: error %v, calls %v", source, err, called(tree))
		}
	}
}

func TestWhatFollowsAMistakeIsKept(t *testing.T) {
	for _, bad := range []string{"print 'old'", "x = 'open",
		"x = " + strings.Repeat("(", 1e5) + strings.Repeat(")", 1e5), "def (:)"} {
		if tree, err := Parse([]byte(bad + "\nfound()\n")); !errors.Is(err, ErrPartial) ||
			!slices.Contains(called(tree), "found") {
			t.Errorf("%.20q: error %v, calls %v", bad, err, called(tree))
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, source := range modern {
		f.Add([]byte(source))
	}
	f.Fuzz(func(t *testing.T, source []byte) {
		tree, _ := Parse(source)
		tree.Walk(func(n *syntax.Node) bool {
			if int(n.At) > len(source) {
				t.Fatalf("a node is at %d of %d bytes", n.At, len(source))
			}
			return true
		})
	})
}
