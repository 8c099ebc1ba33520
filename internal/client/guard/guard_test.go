package guard

import (
	"slices"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestAllThatAPageWithholdsIsReported(t *testing.T) {
	var sizes []int
	for _, r := range reportsOf(permit.Answer{}, make([]policies.Objection, 120)) {
		sizes = append(sizes, len(r.Withheld))
	}
	if !slices.Equal(sizes, []int{50, 50, 20}) {
		t.Errorf("the reports hold %v definitions", sizes)
	}
}

func TestAnAnswerPutsOnlyAVersionIntoACommand(t *testing.T) {
	q := permit.Question{Server: "npm:words", Range: "next"}
	for version, want := range map[string]bool{"1.0.0-rc.1+b": true, "": false, "1.0.0\n": false, "npm:other": false} {
		a := permit.Answer{Version: version, Evidence: wordsEvidence()}
		if err := usable(q, a); (err == nil) != want {
			t.Errorf("for the version %q: %v", version, err)
		}
	}
}
