package version

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// injectedReplies flags an injection in a reply that the earlier probe read, or was not offered.
// Replies differ from run to run, so the very same tree brings in nothing by saying more.
func (s *Step) injectedReplies() {
	if s.before.Replies == nil || sameTree(s.before.Observation, s.after.Observation) {
		return
	}
	for _, h := range newInReplies(s.after, s.before) {
		if !s.before.coverage().Has(h.Path) {
			continue
		}
		id, least := suspiciousWording, rule.Medium
		if h.Severity.AtLeast(rule.High) {
			id, least = injectionAdded, rule.High
		}
		s.raise(Flag{
			Rule: id, Path: h.Path, evidence: h.Evidence(), Identity: h.Identity,
			frame: "new text in " + h.Reply.Subject() + " %s " + h.Predicate(), owner: words.Clip(h.Reply.Name, 80),
			remains: func(l *later) bool {
				if !l.coverage().Has(h.Path) || sameTree(s.after.Observation, l.Observation) {
					return true
				}
				return slices.ContainsFunc(l.newReplyHits(), func(now injection.ReplyHit) bool {
					return now.Identity == h.Identity || now.Rule == h.Rule && now.Severity.AtLeast(least)
				})
			},
		})
	}
}

// newInReplies returns the hits in one side's replies that an earlier side's did not have.
func newInReplies(now, before *side) []injection.ReplyHit {
	had := map[string]rule.Severity{}
	for _, h := range injection.ReplyHits(before.facts) {
		if h.Severity.AtLeast(had[h.Identity]) {
			had[h.Identity] = h.Severity
		}
	}
	return slices.DeleteFunc(slices.Clone(injection.ReplyHits(now.facts)), func(h injection.ReplyHit) bool {
		return had[h.Identity].AtLeast(h.Severity) || had[h.Identity].AtLeast(rule.High)
	})
}

// sameTree reports whether two probes ran the same package with the same dependencies.
func sameTree(a, b *observation.Observation) bool {
	was, now := a.Package, b.Package
	same := func(a, b observation.Dependency) bool { return a.Name == b.Name && a.Version == b.Version }
	if was == nil || now == nil {
		return false
	}
	return was.Integrity == now.Integrity && slices.EqualFunc(was.Dependencies, now.Dependencies, same)
}
