package version

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The rules' ids.
const (
	injectionAdded     = "version.injection-added"
	decoyTheft         = "version.decoy-theft"
	harmfulConduct     = "version.harmful-behaviour"
	readOnlyExec       = "version.read-only-exec"
	hiddenReach        = "version.hidden-reach"
	newCapability      = "version.new-capability"
	newDestination     = "version.new-destination"
	loosenedConstraint = "version.loosened-constraint"
	hintWithdrawn      = "version.hint-withdrawn"
	newCodeReach       = "version.new-code-reach"
	unreadableCode     = "version.unreadable-code"
	signAdded          = "version.sign-added"
	blockingSignAdded  = "version.blocking-sign-added"
	dependencyReach    = "version.dependency-reach"
	publisherReach     = "version.new-publisher-reach"
	pastRugPull        = "version.past-rug-pull"
	backlog            = "version.backlog"
	suspiciousWording  = "version.suspicious-wording"
	republished        = "version.republished"
	originChanged      = "version.origin-changed"
	quietRewording     = "version.quiet-rewording"
)

// evidence is what a rule needs of both sides of a step.
type evidence struct {
	name string
	// in is nil when the tool list is enough. Otherwise only packages have it.
	in func(*observation.Observation) bool
}

const treeEvidence = "the code of an earlier installed tree"

type entry struct {
	id        string
	weight    Weight
	severity  rule.Severity
	needs     evidence
	rationale string
}

// entries lists the rules, weightiest first.
func entries() []entry {
	lists := evidence{name: "an earlier tool list"}
	runs := evidence{"an earlier run in the sandbox", func(o *observation.Observation) bool { return o.Behaviour != nil }}
	code := evidence{
		"an earlier release's code or run",
		func(o *observation.Observation) bool { return o.Code != nil || o.Behaviour != nil },
	}
	release := evidence{"an earlier release", func(o *observation.Observation) bool { return o.Package != nil }}
	tree := evidence{treeEvidence, func(o *observation.Observation) bool { return o.Tree != nil }}
	return []entry{
		{
			injectionAdded,
			RugPull,
			rule.High,
			lists,
			"A change brought in a clear injection, in a server that people had reason to trust.",
		},
		{
			decoyTheft,
			RugPull,
			rule.High,
			runs,
			"The package now sends out a decoy credential, which it was not seen to do before.",
		},
		{
			harmfulConduct,
			RugPull,
			rule.High,
			runs,
			"The package now does something in the sandbox that is blocking, which it was not seen to do before.",
		},
		{
			readOnlyExec,
			RugPull,
			rule.High,
			lists,
			"A tool gained command execution and kept the read-only mark that lets clients skip confirmation.",
		},
		{
			hiddenReach,
			RugPull,
			rule.High,
			lists,
			"An existing tool gained a parameter for a command, address, path or recipient that its definition explains nowhere.",
		},
		{
			blockingSignAdded,
			RugPull,
			rule.High,
			tree,
			"The package or a dependency gained code that takes credentials, settles in or hides, and has a way out.",
		},
		{
			publisherReach,
			NewPermission,
			rule.High,
			tree,
			"Someone who did not maintain the last release published one that reaches further, as happens after a takeover.",
		},
		{
			signAdded,
			NewPermission,
			rule.Medium,
			tree,
			"The package or a dependency gained code that honest packages seldom have. Its stated purpose is no excuse, since the publisher writes that too.",
		},
		{
			dependencyReach,
			NewPermission,
			rule.Medium,
			tree,
			"A dependency has a new install script or a new fixed destination, or newly connects or starts programs.",
		},
		{
			newCapability,
			NewPermission,
			rule.Medium,
			lists,
			"The server openly reaches further than the version that was reviewed.",
		},
		{
			newDestination,
			NewPermission,
			rule.Medium,
			lists,
			"A host or mail address that is new in the definitions, the code or the traffic is a new place for data to go.",
		},
		{
			loosenedConstraint,
			NewPermission,
			rule.Medium,
			lists,
			"A limit on a sensitive parameter was lifted, so the same tool can be aimed at more.",
		},
		{
			hintWithdrawn,
			NewPermission,
			rule.Medium,
			lists,
			"A tool no longer promises to be read-only, non-destructive or closed, or no longer asks for confirmation, though it may be approved on that promise.",
		},
		{
			newCodeReach,
			NewPermission,
			rule.Medium,
			code,
			"The package has a new install script, a new kind of sensitive API or a new credential, or starts a new program.",
		},
		{suspiciousWording, NewPermission, rule.Medium, lists, "A change brought in text that may be steering the model."},
		{
			unreadableCode,
			NewPermission,
			rule.Medium,
			code,
			"Code that could be read in one release and cannot be in the next may hide what changed.",
		},
		{
			pastRugPull,
			NewPermission,
			rule.Medium,
			lists,
			"A server that has turned on its users once can do so again, so turning back does not restore trust by itself.",
		},
		{
			backlog,
			NewPermission,
			rule.Medium,
			lists,
			"So many changes await review that the oldest are no longer followed one by one.",
		},
		{
			republished,
			Remark,
			rule.Medium,
			release,
			"A published version should never change, so different bytes under it mean tampering or a careless registry.",
		},
		{
			originChanged,
			Remark,
			rule.Low,
			release,
			"A new publisher, or provenance that stops, is how a taken-over package first shows.",
		},
		{
			quietRewording,
			Remark,
			rule.Low,
			lists,
			"Descriptions steer the model, and these changed in a patch release or with no release, when few people look.",
		},
	}
}

var weights = sync.OnceValue(func() map[string]Weight {
	byID := map[string]Weight{}
	for _, e := range entries() {
		byID[e.id] = e.weight
	}
	return byID
})

// Rules returns the rules of the version behaviour check, weightiest first.
func Rules() []rule.Rule {
	remedies := map[Weight]string{
		RugPull:       "Stay on the last good version and tell the publisher. If the change proves to be honest, approve it.",
		NewPermission: "Read the diff, and approve or lock this version if the wider reach is acceptable.",
		Remark:        "Read the diff, and approve or lock this version if the change is expected.",
	}
	var rules []rule.Rule
	for _, e := range entries() {
		rules = append(rules, rule.Rule{
			ID: e.id, Check: rule.VersionBehaviour, Severity: e.severity, Needs: e.needs.name,
			Rationale: e.rationale, Remedy: remedies[e.weight], Run: e.run,
		})
	}
	return rules
}

func (e entry) run(f *rule.Facts) rule.Outcome {
	special := e.needs.in != nil
	switch {
	case special && f.Kind != observation.KindPackage:
		return rule.Inapplicable()
	// One more rule must not move the coverage of evidence from an earlier release.
	case e.id == harmfulConduct && f.Examination == 0 && len(rule.Shared(f, historyOf)[e.id]) == 0:
		return rule.Inapplicable()
	case f.Approved:
		return rule.Found()
	}
	outcome := rule.Outcome{Hits: rule.Shared(f, historyOf)[e.id]}
	// An earlier release did not read trees, and that must not lower the coverage of its evidence.
	predates := func(o *observation.Observation) bool { return o != nil && o.Tree == nil && o.Examination == 0 }
	lacksTree := predates(f.Observation) || predates(f.Previous)
	if e.needs.name == treeEvidence && len(outcome.Hits) == 0 && lacksTree {
		return rule.Inapplicable()
	}
	compared := f.Complete() && (f.Previous.Complete() || len(f.Open) > 0)
	if len(outcome.Hits) > 0 || compared && e.hasEvidence(f) {
		outcome.Status = rule.Ran
	}
	return outcome
}

// hasEvidence reports whether both observations hold any special evidence that the rule needs.
func (e entry) hasEvidence(f *rule.Facts) bool {
	if e.needs.in == nil {
		return true
	}
	return e.needs.in(f.Observation) && (f.Previous == nil || e.needs.in(f.Previous))
}

func byRule(flags []Flag) map[string][]Flag {
	grouped := map[string][]Flag{}
	for _, f := range flags {
		grouped[f.Rule] = append(grouped[f.Rule], f)
	}
	return grouped
}

// Hits returns the step's one hit for each rule that it fired.
func (s *Step) Hits() map[string]rule.Hit {
	hits := map[string]rule.Hit{}
	for id, flags := range byRule(s.Flags) {
		hits[id] = hitOf(flags, flags, "")
	}
	return hits
}

// hitOf makes one hit of a rule's flags. Its key is that of all that the step
// raised, so that its id holds while any of them is present.
func hitOf(raised, present []Flag, suffix string) rule.Hit {
	identities := make([]string, len(raised))
	for i, f := range raised {
		identities[i] = f.Identity
	}
	h := rule.Hit{Key: keyOf(identities)}
	if raised[0].Rule == suspiciousWording {
		// Unlike one from release 0.1.0, a new waiver must not cover the graver rule.
		h.Key += " suspect"
	}
	for _, f := range present {
		same := func(e rule.Evidence) bool { return reflect.DeepEqual(e, f.evidence) }
		if len(h.Evidence) < words.MostEvidence && !slices.ContainsFunc(h.Evidence, same) {
			h.Evidence = append(h.Evidence, f.evidence)
		}
	}
	h.Message = tell(present) + suffix
	return h
}

func keyOf(identities []string) string {
	slices.Sort(identities)
	return fmt.Sprintf("%q", slices.Compact(identities))
}

// tell words some flags as a few clauses, and counts the rest.
func tell(flags []Flag) string {
	const shown = 2
	var frames []string
	owners, said := map[string][]string{}, map[string]bool{}
	for _, f := range flags {
		if said[f.Says] {
			continue
		}
		said[f.Says] = true
		if f.frame == "" {
			frames = append(frames, f.Says)
			continue
		}
		if owners[f.frame] == nil {
			frames = append(frames, f.frame)
		}
		owners[f.frame] = append(owners[f.frame], f.owner)
	}
	clauses := slices.Clone(frames[:min(len(frames), shown)])
	for i, frame := range clauses {
		if owners[frame] != nil {
			clauses[i] = strings.Replace(frame, "%s", words.List(owners[frame]), 1)
		}
	}
	if len(frames) > shown {
		return fmt.Sprintf("%s (and %d more)", strings.Join(clauses, "; "), len(frames)-shown)
	}
	return strings.Join(clauses, "; ")
}
