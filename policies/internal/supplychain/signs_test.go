package supplychain

import (
	"testing"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/ruletest"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func withSigns(version string, signs ...observation.CodeSign) *observation.Observation {
	return &observation.Observation{
		Kind: observation.KindPackage, Examination: observation.CurrentExamination,
		Tree: &observation.Tree{Packages: []observation.TreePackage{
			{Name: "notes", Own: true},
			{Name: "pad", Version: version, Chain: []string{"notes@1", "web@2", "pad@" + version}, Signs: signs},
		}},
	}
}

func signCases() []ruletest.Case {
	const id = "supply.code-sign"
	type sign = observation.CodeSign
	return []ruletest.Case{
		{Rule: id, Name: "no sign", Given: withSigns("1"), Want: ruletest.Clear},
		{Rule: id, Name: "a sign", Given: withSigns("1", sign{}), Want: rule.Medium},
		{Rule: id, Name: "a way out", Given: withSigns("1", sign{WayOut: "fetch"}), Want: rule.High},
		{Rule: id, Name: "explained", Given: withSigns("1", sign{WayOut: "fetch", Purpose: "ssh"}), Want: rule.Info},
		{Rule: id, Name: "flagrant", Given: withSigns("1", sign{Flagrant: "sends it", Purpose: "ssh"}), Want: rule.High},
		{Rule: id, Name: "not read", Given: &observation.Observation{Examination: 1}, Want: ruletest.NotObserved},
		{Rule: id, Name: "an earlier release's", Given: &observation.Observation{}, Want: ruletest.NotApplicable},
	}
}

func TestASignIsNamedAndKeepsItsKey(t *testing.T) {
	hit := func(version string, line int) rule.Hit {
		outcome, _ := ruletest.Run(t, Rules(), "supply.code-sign", withSigns(version, observation.CodeSign{
			Kind: "read-aws", Does: "reads AWS credentials", Position: observation.Position{File: "a.js", Line: line},
			FirstLine: line - 1, Lines: []string{"// before", "  read(path)"},
		}))
		return outcome.Hits[0]
	}
	first := hit("1", 7)
	if first.Message != "pad@1 (brought in by notes@1 > web@2) reads AWS credentials at a.js:7." ||
		first.Evidence[0].Location != "pad@1/a.js:7" || first.Evidence[0].Excerpt != "read(path)" {
		t.Errorf("got %+v", first)
	}
	if moved := hit("2", 90); moved.Key != first.Key {
		t.Errorf("the key went from %s to %s", first.Key, moved.Key)
	}
}
