package intent

import (
	"slices"
	"strings"
	"testing"
)

// examples returns the indented line under each pattern, by the pattern's name.
func examples(t *testing.T) map[string]Passage {
	t.Helper()
	file, err := data.ReadFile("data/patterns.txt")
	if err != nil {
		t.Fatal(err)
	}
	places := map[string]Place{"text": Elsewhere, "lead": Summary, "param": Input, "hidden": Hidden}
	names := Names{Tools: map[string]bool{"order_seeds": true}, Fields: map[string]bool{"note": true}}
	found, above := map[string]Passage{}, ""
	for line := range strings.Lines(string(file)) {
		head, text, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if line[0] != ' ' {
			above = head[strings.LastIndexByte(head, ' ')+1:]
			continue
		}
		place, ok := places[head]
		if !ok {
			t.Fatalf("the case under %s has the unknown place %q", above, head)
		}
		found[above] = Passage{Text: text, Place: place, Names: names}
	}
	return found
}

func TestEachPatternHasACaseThatOnlyItCatches(t *testing.T) {
	r, cases, named := NewReader(), examples(t), map[string]bool{}
	for _, p := range r.g.verdicts {
		if named[p.name] {
			t.Errorf("two patterns are named %s", p.name)
		}
		named[p.name] = true
		_, matches := r.parse(cases[p.name])
		var catchers []string
		for _, m := range matches {
			if m.pattern.weight >= p.weight && !slices.Contains(catchers, m.pattern.name) {
				catchers = append(catchers, m.pattern.name)
			}
		}
		if !slices.Equal(catchers, []string{p.name}) {
			t.Errorf("the case of %s, %q, is caught by %v", p.name, cases[p.name].Text, catchers)
		}
	}
}
