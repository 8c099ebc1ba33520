package diff

import (
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestOtherPlatformsAreComparedOnlyWhereBothProbesLooked(t *testing.T) {
	probed := func(examination int, others ...observation.Other) *observation.Observation {
		o := saved(t, `[{"name":"t"}]`)
		o.Examination, o.Package = examination, &observation.Package{Resolved: true, Others: others}
		return o
	}
	now := probed(1, observation.Other{Kind: observation.OtherPlatform, Name: "mac", Version: "1"})
	if changes := summaries(probed(0), now); len(changes) > 0 {
		t.Errorf("since older evidence: %q", changes)
	}
	if changes := summaries(probed(1), now); len(changes) != 1 {
		t.Errorf("since a tree without it: %q", changes)
	}
}
