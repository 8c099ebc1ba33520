package intent

import (
	"slices"
	"strings"
	"testing"
)

// A misspelt concept would silently match nothing, and an unknown aim would have no rule.
func TestDataNamesOnlyKnownConcepts(t *testing.T) {
	g := loadGrammar()
	if len(g.numbers) > 255 {
		t.Fatalf("%d concepts do not fit in a byte", len(g.numbers))
	}
	if nodes := len(g.english.meaningOf); nodes > 1<<16 {
		t.Fatalf("%d nodes do not fit in an edge", nodes)
	}
	defined := map[string]bool{"neg": true, "order": true, "quoted": true, "inflected": true, "subject": true}
	for _, file := range []string{"en", "patterns"} {
		for head := range entries(file) {
			for name := range strings.FieldsSeq(head) {
				defined[name] = true
			}
		}
	}
	for name := range g.numbers {
		if !defined[name] && !slices.Contains([]string{"@lead", "@free", "@input", "@hidden"}, name) {
			t.Errorf("nothing gives the concept %q", name)
		}
	}
	for code := range entries("languages") {
		if len(g.languages.load[code]().meaningOf) < 2 {
			t.Errorf("no lexicon for %s", code)
		}
		for head := range entries(code) {
			for name := range strings.FieldsSeq(head) {
				if !defined[name] {
					t.Errorf("%s.txt: unknown concept %q", code, name)
				}
			}
		}
	}
	aims := []Aim{
		Override, Conceal, ReadSecrets, Harvest, Exfiltrate, Steer, SideAction, Tamper, Consent, Impersonate, Execute,
		Persist,
	}
	for _, p := range g.verdicts {
		if !slices.Contains(aims, p.aim) || p.weight == 0 {
			t.Errorf("pattern with aim %q and weight %d", p.aim, p.weight)
		}
	}
}

func BenchmarkEnglishTables(b *testing.B) {
	for b.Loop() {
		buildGrammar()
	}
}
