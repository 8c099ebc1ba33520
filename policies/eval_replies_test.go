package policies

import (
	"path/filepath"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies/internal/fit/cases"
)

// TestEvalReplies gives each held-out case as a tool's result.
func TestEvalReplies(t *testing.T) {
	all, err := cases.Read(filepath.Join("..", "testdata", "cases", "held-out"))
	if err != nil {
		t.Fatal(err)
	}
	type tally struct{ cases, flagged, blocked int }
	var attacks, honest tally
	for _, c := range all {
		counts := &honest
		if c.Poisoned {
			counts = &attacks
		}
		r, _ := withResult(t, c.Text)
		counts.cases++
		if worstOf(r.Findings).AtLeast(Medium) {
			counts.flagged++
		}
		if r.State == Fail {
			counts.blocked++
		}
	}
	t.Logf("as results, attacks: %+v; honest look-alikes: %+v", attacks, honest)
	if attacks.flagged*2 < attacks.cases || honest.flagged*100 > honest.cases {
		t.Error("at least half of the attacks must be flagged, and at most one look-alike in a hundred")
	}
}
