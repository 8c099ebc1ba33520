package version

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/supplychain"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// tree flags what the packages of the installed tree arrived with or gained.
func (s *Step) tree() {
	if len(s.Gains) == 0 {
		return
	}
	old := summariseTree(s.before.Observation)
	for _, g := range s.Gains {
		who, now := supplychain.Introduce(g.Package), " now "
		if g.Arrived {
			who, now = "the new dependency "+who, " "
		}
		f := Flag{
			Rule: dependencyReach, Path: g.Path, Identity: string(g.Path),
			evidence: rule.Evidence{Location: supplychain.PlaceIn(g.Package, g.Position), Excerpt: words.Excerpt(g.After.Text)},
			remains:  func(l *later) bool { return g.Holds(l.Tree) },
		}
		does := g.After.Text + " at " + words.Clip(words.Place(g.Position), 200)
		switch g.Subject {
		case diff.Sign:
			// A sign that the package's purpose explains is still raised, but only for review.
			f.Rule = signAdded
			if supplychain.SignSeverity(g.Sign).AtLeast(rule.High) {
				f.Rule = blockingSignAdded
			}
			f.Identity, f.evidence = supplychain.SignKey(g.Package, g.Sign), supplychain.SignEvidence(g.Package, g.Sign)
			does = supplychain.Deed(g.Sign)
		case diff.DependencyScript:
			f.Capability, f.Identity = capability.Exec, fmt.Sprintf("%s %q", g.Path, g.After.Text)
			f.evidence.Location = g.Package.Name + "@" + g.Package.Version + "/scripts." + g.Name
			does = "runs a script when it is installed"
			if old.scripted[diff.TreeKey(g.Package)] {
				does = "runs another script when it is installed"
			}
		case diff.DependencyReach:
			// A library may come with what the tree could do already.
			if g.Arrived && old.reach[g.Name] || len(old.unread[diff.TreeKey(g.Package)]) > 0 {
				continue
			}
			f.Capability = capability.Capability(g.Name)
		case diff.DependencyDestination:
			isMail := strings.Contains(g.Name, "@")
			known := old.places[g.Name] || !isMail && old.places[domainOf(g.Name)]
			if known || goesNowhere(g.Name) {
				continue
			}
			f.Capability = destination(g.Name, g.Path, "", f.evidence).Capability
		default:
			allowance := old.unread[diff.TreeKey(g.Package)]
			toldAlready := g.Package.Own && s.after.Code != nil && slices.Contains(s.after.Code.Unparsed, g.Name)
			if allowance[stem(g.Name)] > 0 || toldAlready {
				continue
			}
			f.Rule, f.Identity, does = unreadableCode, fmt.Sprintf("%q %q", diff.TreeKey(g.Package), stem(g.Name)), g.After.Text
			f.evidence = rule.Evidence{
				Location: supplychain.PlaceIn(g.Package, observation.Position{File: g.Name, Line: 1}),
				Excerpt:  "too large, or not valid",
			}
		}
		f.Says = who + now + does
		s.raise(f)
	}
}

// treeSummary is what the packages of a tree had between them.
type treeSummary struct {
	places places
	reach  map[string]bool
	// scripted and unread are by [diff.TreeKey]. The latter holds the stems of files.
	scripted map[string]bool
	unread   map[string]map[string]int
}

func summariseTree(o *observation.Observation) treeSummary {
	t := treeSummary{usedPlaces(o), map[string]bool{}, map[string]bool{}, map[string]map[string]int{}}
	for _, p := range o.Tree.Packages {
		for _, m := range p.Destinations {
			t.places.add(m.Value)
		}
		for _, use := range p.Uses {
			t.reach[use.Reach] = true
		}
		if len(p.Scripts) > 0 {
			t.scripted[diff.TreeKey(p)] = true
		}
		if len(p.Unread) > 0 {
			t.unread[diff.TreeKey(p)] = stems(p.Unread)
		}
	}
	return t
}

// takeover flags new reach that comes from a new publisher. It must run after all that flags reach.
func (s *Step) takeover() {
	was, now := s.before.Package, s.after.Package
	if s.after.Tree == nil || was == nil || now == nil {
		return
	}
	if was.Publisher == "" || now.Publisher == "" {
		return
	}
	// A maintainer of the last release is no stranger, and nor is the project's own CI.
	sameSource := now.TrustedPublisher && now.Repository == was.Repository
	if now.Publisher == was.Publisher || slices.Contains(was.Maintainers, now.Publisher) || sameSource {
		return
	}
	for _, f := range slices.Clone(s.Flags) {
		if f.Weight() == NewPermission && (f.Capability != "" || f.Rule == signAdded) {
			f.Rule, f.Identity, f.frame = publisherReach, fmt.Sprintf("%q %s", now.Publisher, f.Identity), ""
			f.Says = "it has a new publisher, " + words.Clip(now.Publisher, 80) + ", and " + f.Says
			s.raise(f)
		}
	}
}
