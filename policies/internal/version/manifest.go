package version

import (
	"path"
	"slices"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// injections flags the injection hits that the step brought in.
func (s *Step) injections() {
	edited, raised := map[observation.Path]bool{}, map[string]bool{}
	for _, c := range s.Manifest {
		edited[c.Item] = true
	}
	for n, surface := range s.after.Surfaces {
		// What the earlier probe had no chance to see may always have been there.
		if s.after.Listings[n].Apps && s.before.AppsListing() < 0 {
			continue
		}
		items := []observation.Item{{Value: surface.Opening}}
		for _, list := range surface.Lists() {
			if list.Path != surface.Skills.Path || !s.before.facts.Surface().Skills.Unasked {
				items = append(items, list.All...)
			}
		}
		if n == 0 {
			items = slices.DeleteFunc(items, func(i observation.Item) bool { return !edited[i.Path] })
		}
		if len(items) == 0 {
			continue
		}
		// Only edited items can raise a false alarm, so the rest of a long list earns no allowance.
		all := injection.ScanItems(surface, items...)
		hits, grave := s.withoutReworded(introduced(all, s.before), all), map[observation.Path]bool{}
		for _, h := range hits {
			grave[h.Path] = grave[h.Path] || h.Severity.AtLeast(rule.High)
		}
		for _, h := range hits {
			// A milder hit adds nothing beside a grave one, and may always have
			// been there if only a deep probe is shown it.
			counts := h.Severity.AtLeast(rule.High) || !grave[h.Path] && (n == 0 || n == s.after.AppsListing() || s.before.Deep)
			if counts && (n == 0 || !raised[h.Identity]) {
				raised[h.Identity] = true
				s.raiseHit(h, n > 0)
			}
		}
	}
}

func (s *Step) raiseHit(h injection.Hit, onlyDeep bool) {
	id, least := suspiciousWording, rule.Medium
	if h.Severity.AtLeast(rule.High) {
		id, least = injectionAdded, rule.High
	}
	s.raise(Flag{
		Rule:     id,
		Path:     h.Path,
		frame:    "new text in %s " + h.Predicate(),
		owner:    ownerOf(h.Item),
		evidence: h.Evidence(),
		Identity: h.Identity,
		remains: func(l *later) bool {
			return l.blindTo(onlyDeep) || l.newHits()[h.Identity].AtLeast(rule.Medium) || l.newHits()[h.Rule].AtLeast(least)
		},
	})
}

func ownerOf(item observation.Path) string {
	if item == "" {
		return "the server's opening"
	}
	return words.Clip(observation.KeyIn(path.Base(string(item))), 80)
}

// introduced returns the hits of medium or worse that an earlier side did not have.
func introduced(hits []injection.Hit, before *side) []injection.Hit {
	hits = slices.DeleteFunc(slices.Clone(hits), func(h injection.Hit) bool { return !h.Severity.AtLeast(rule.Medium) })
	if len(hits) == 0 {
		return nil
	}
	had := map[string]rule.Severity{}
	for _, h := range before.hits() {
		// The length of a list must not make an old sentence seem new.
		if h.Strict.AtLeast(had[h.Identity]) {
			had[h.Identity] = h.Strict
		}
	}
	return slices.DeleteFunc(hits, func(h injection.Hit) bool {
		return had[h.Identity].AtLeast(h.Severity) || had[h.Identity].AtLeast(rule.High)
	})
}

// strictly returns hits with the severities that they would have in a short list.
func strictly(hits []injection.Hit) []injection.Hit {
	hits = slices.Clone(hits)
	for i := range hits {
		hits[i].Severity = hits[i].Strict
	}
	return hits
}

// rewording remarks on text that changed when nobody would expect it to.
func (s *Step) rewording() {
	was, now := s.before.Version, s.after.Version
	occasion := "in a patch release"
	switch {
	case was == now && (now != "" || s.after.Kind == observation.KindRemote):
		occasion = "with no new release"
	case !observation.PatchRelease(was, now):
		return
	}
	flagged := map[observation.Path]bool{}
	for _, f := range s.Flags {
		flagged[f.Path] = true
	}
	for _, c := range s.Manifest {
		alreadyFlagged := flagged[c.Path] || c.Item != "" && flagged[c.Item]
		if c.Subject == diff.Description && c.Kind == diff.Changed && !alreadyFlagged {
			owner := c.Name
			if c.Item == "" {
				owner = "the server"
			}
			s.raise(Flag{
				Rule: quietRewording, Path: c.Path, frame: "the wording of %s changed " + occasion, owner: words.Clip(owner, 80),
				evidence: rule.Evidence{Location: string(c.Path), Excerpt: c.Summary}, Identity: string(c.Path) + c.After.Text,
			})
		}
	}
}
