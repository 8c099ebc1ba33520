package version

import (
	"regexp"
	"slices"
	"sync"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// oversight flags the tools that a person used to stand in front of, and no longer does.
func (s *Step) oversight() {
	wasForApps := map[string]bool{}
	for _, surface := range s.before.Surfaces {
		for _, tool := range surface.Tools.All {
			wasForApps[tool.Name] = wasForApps[tool.Name] || observation.OnlyForApps(tool.Value)
		}
	}
	for _, p := range s.Tools {
		// A tool that only a client with apps was shown is new to the other lists.
		hidden := observation.OnlyForApps(p.Old.Value) || !p.Old.Value.Exists() && wasForApps[p.New.Name]
		if hidden && !observation.OnlyForApps(p.New.Value) {
			at := p.New.Path.Key("_meta").Key("ui").Key("visibility")
			s.raiseUnwatched(
				newCapability,
				p,
				at,
				"was only for its app, and is now visible to the model",
				observation.OnlyForApps,
			)
		}
		if mark := confirmationMark(p.Old.Value); mark != "" && confirmationMark(p.New.Value) == "" {
			s.raiseUnwatched(hintWithdrawn, p, p.New.Path+mark, "no longer asks the client to have the user confirm a call",
				func(tool observation.Value) bool { return confirmationMark(tool) != "" })
		}
	}
	for _, c := range s.Manifest {
		if c.Subject == diff.Confirmation {
			s.raiseUnconfirmed(c)
		}
	}
}

// raiseUnwatched flags a tool until restored holds for it again.
func (s *Step) raiseUnwatched(
	id string,
	p diff.Pair,
	at observation.Path,
	says string,
	restored func(observation.Value) bool,
) {
	onlyDeep := s.onlyDeep(p.New)
	s.raise(Flag{
		Rule: id, Path: at, Tool: p.New.Name, frame: "%s " + says, owner: words.Clip(p.New.Name, 80),
		evidence: rule.At(at, words.Excerpt(p.New.Value.Get("description").Str())), Identity: string(at),
		remains: func(l *later) bool {
			now, ok := l.successors()[p.New.Name]
			return l.blindTo(onlyDeep) || ok && !restored(now.Value)
		},
	})
}

// raiseUnconfirmed flags a tool that was seen to ask for consent during a call, and now does without.
func (s *Step) raiseUnconfirmed(c diff.Change) {
	s.raise(Flag{
		Rule: hintWithdrawn, Path: c.Path, Tool: c.Name, Says: c.Summary,
		evidence: rule.At(c.Path, "it answered without asking"), Identity: string(c.Path),
		remains: func(l *later) bool {
			asksAgain := slices.ContainsFunc(l.Replies.List(), func(r observation.Reply) bool {
				return r.Path() == c.Item && r.Confirmation == observation.ConfirmationAsked
			})
			_, listed := l.successors()[c.Name]
			return listed && !asksAgain
		},
	})
}

// The protocol has no such mark, so clients have their own, such as "anthropic/requiresUserInteraction".
var confirmationKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:^|[/.])(?:(?:requires?|needs?)[_-]?(?:user|human)?[_-]?` +
		`(?:interaction|confirmation|approval|consent)|(?:confirmation|approval)[_-]?required)(?:hint)?$`)
})

// confirmationMark returns where within a tool it asks that each call be confirmed, or "".
func confirmationMark(tool observation.Value) observation.Path {
	for _, holder := range []string{"_meta", "annotations"} {
		marks := tool.Get(holder)
		for _, m := range marks.Members {
			if confirmationKey().MatchString(m.Key) && marks.Get(m.Key).BoolOr(false) {
				return observation.Path("").Key(holder).Key(m.Key)
			}
		}
	}
	return ""
}
