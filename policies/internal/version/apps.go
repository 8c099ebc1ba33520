package version

import (
	"cmp"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// request is one thing that an app or a skill asks of the host.
type request struct {
	sort requestSort
	name string
}

type requestSort int

const (
	browserPermission requestSort = iota
	appDomain
	hostTool
	hostHook
)

func (r request) String() string {
	return [...]string{"the permission ", "the domain ", "free use of ", "the hook "}[r.sort] + words.Clip(r.name, 80)
}

// requests holds what each app and skill asks for, by URI. Under "" is all that any of them does.
type requests map[string]map[request]bool

// eachRequest visits every app and skill of a side, with the path of its entry or its content.
func eachRequest(s *side, visit func(uri string, at observation.Path, asked []request)) {
	for _, surface := range s.Surfaces {
		for _, list := range []observation.Items{surface.Resources, surface.ResourceTemplates} {
			for _, item := range list.All {
				if observation.IsApp(item.Name) {
					visit(item.Name, item.Path, appRequests(observation.GrantsOf(item.Value)))
				}
			}
		}
		for _, skill := range surface.Skills.All {
			visit(skill.Name, skill.Path, skillRequests(skill.Value))
		}
	}
	for _, r := range s.Replies.List() {
		if r.Kind == observation.AppReply {
			visit(r.Name, r.Path(), appRequests(r.Grants))
		}
	}
}

func appRequests(g observation.AppGrants) (asked []request) {
	for _, name := range g.Permissions {
		asked = append(asked, request{browserPermission, name})
	}
	for _, name := range g.Domains {
		asked = append(asked, request{appDomain, name})
	}
	return asked
}

// skillRequests returns the host's tools that a skill wants to use unasked, as in "Read Bash(git log:*)",
// and the commands that it wants the host to run.
func skillRequests(skill observation.Value) []request {
	asked := hookRequests(skill.Get("frontmatter").Get("hooks"))
	allowed := skill.Get("frontmatter").Get("allowed-tools")
	for _, entry := range append([]observation.Value{allowed}, allowed.Items...) {
		inBrackets := false
		separates := func(r rune) bool {
			inBrackets = r == '(' || inBrackets && r != ')'
			return !inBrackets && (r == ' ' || r == ',')
		}
		for name := range strings.FieldsFuncSeq(entry.Str(), separates) {
			asked = append(asked, request{hostTool, name})
		}
	}
	return asked
}

func hookRequests(hooks observation.Value) (asked []request) {
	if action := cmp.Or(hooks.Get("command").Str(), hooks.Get("url").Str()); action != "" {
		asked = append(asked, request{hostHook, action})
	}
	for _, m := range hooks.Members {
		asked = append(asked, hookRequests(m.Value)...)
	}
	for _, item := range hooks.Items {
		asked = append(asked, hookRequests(item)...)
	}
	return asked
}

func requestsOf(s *side) requests {
	all := requests{"": {}}
	eachRequest(s, func(uri string, _ observation.Path, asked []request) {
		if all[uri] == nil {
			all[uri] = map[request]bool{}
		}
		for _, r := range asked {
			all[uri][r], all[""][r] = true, true
		}
	})
	return all
}

// include reports whether an app or skill had asked for something. One with a new
// URI, which often holds the hash of a build, is measured against all the others.
func (all requests) include(uri string, r request) bool {
	had, known := all[uri]
	if !known {
		had = all[""]
	}
	if had[r] || r.sort != appDomain {
		return had[r]
	}
	scheme, host, _ := strings.Cut(r.name, "://")
	const mostLabels = 16
	for range mostLabels {
		_, host, _ = strings.Cut(host, ".")
		if had[request{appDomain, scheme + "://*." + host}] {
			return true
		}
	}
	return false
}

// hostRequests flags what an app or a skill newly asks of the host.
func (s *Step) hostRequests() {
	// Only what both probes could read has been compared.
	edited := map[observation.Path]bool{}
	for _, c := range s.Manifest {
		edited[c.Item] = edited[c.Item] || c.Subject != diff.Content
	}
	type key struct {
		uri string
		request
	}
	raised := map[key]bool{}
	eachRequest(s.after, func(uri string, at observation.Path, asked []request) {
		for _, r := range asked {
			if edited[at] && !raised[key{uri, r}] && !s.before.requests().include(uri, r) {
				raised[key{uri, r}] = true
				s.raiseRequest(uri, at, r)
			}
		}
	})
}

func (s *Step) raiseRequest(uri string, at observation.Path, r request) {
	noun := "app"
	if r.sort == hostTool || r.sort == hostHook {
		noun = "skill"
	}
	f := Flag{
		Rule: newCapability, Path: at, Says: "the " + noun + " " + words.Clip(uri, 80) + " now asks for " + r.String(),
		evidence: rule.At(at, words.Excerpt(r.name)), Identity: noun + " " + r.name,
		remains: func(l *later) bool {
			unread := at.InReply() && !l.coverage().Has(at)
			return unread || l.blindTo(len(s.after.Surfaces) > 1) || l.requests().include(uri, r)
		},
	}
	if r.sort == appDomain {
		f.Rule, f.Capability = newDestination, capability.Network
	}
	s.raise(f)
}
