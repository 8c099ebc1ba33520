package version

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/conduct"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// conduct flags what the package newly does to its user's machine and keys. It is no
// news if the earlier probe was of a kind that could not have seen it.
func (s *Step) conduct() {
	if s.before.Behaviour == nil || s.before.Examination < s.after.Examination {
		return
	}
	had := conduct.ActsOf(s.before.facts)
	for _, act := range conduct.ActsOf(s.after.facts) {
		if had.Has(act) {
			continue
		}
		actor := rule.Actor(act.Event)
		f := Flag{
			Rule: newCodeReach, Path: observation.Path("/behaviour/acts").Key(act.Rule).Key(act.Key),
			Says: strings.ToLower(actor[:1]) + actor[1:] + " " + act.Did, evidence: act.Evidence(),
			Identity: act.Rule + " " + act.Key,
			remains: func(l *later) bool {
				unseen := l.Behaviour == nil || l.Examination < s.after.Examination || l.Behaviour.Truncated ||
					act.Event.Phase == observation.PhaseCall && s.after.Deep && !l.Deep && act.Event.Trial == ""
				return unseen || conduct.ActsOf(l.facts).Has(act)
			},
		}
		if act.Severity.AtLeast(rule.High) {
			f.Rule = harmfulConduct
		}
		s.raise(f)
	}
}

// onlyExaminedFurther reports whether the two probes ran the very same tree, the later more thoroughly.
func (s *Step) onlyExaminedFurther() bool {
	return s.before.Examination < s.after.Examination && sameTree(s.before.Observation, s.after.Observation)
}

// onlyKeepsOwnFiles reports whether the package was seen to write, and only in hidden
// folders of the home, as one does that keeps a cache. Those that matter have rules of their own.
func (s *Step) onlyKeepsOwnFiles() bool {
	if s.after.Examination == 0 || s.after.Behaviour == nil {
		return false
	}
	wrote := false
	for _, e := range s.after.Behaviour.Events {
		if e.Kind != observation.EventWrite {
			continue
		}
		if !strings.HasPrefix(e.Path, "/home/user/.") || strings.HasPrefix(e.Path, "/home/user/.ssh/") {
			return false
		}
		wrote = true
	}
	return wrote
}

// doerOf returns the subject for a clause about a name in the outline of the package's
// behaviour: the dependency whose install script brought it in, or "it".
func (s *Step) doerOf(name string) string {
	for _, e := range s.after.Behaviour.Events {
		o := (&observation.Behaviour{Events: []observation.Event{e}}).Outline()
		if e.Dependency != "" && slices.Contains(slices.Concat(o.Hosts, o.DecoysRead, o.DecoysSent, o.Processes), name) {
			return "its dependency " + words.Clip(e.Dependency, 80)
		}
	}
	return "it"
}
