package policies

import (
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/version"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Screen says which of the definitions that a running server lists may be shown
// to its client. It uses the rules of [Policy.Compare], on as little as one page.
type Screen struct {
	// Allowed are the listings that were judged. The first is compared with, and
	// the others add their definitions to it. There must be one.
	Allowed []observation.Surface
	// Volatile and ListedAt tell what changes by itself in them.
	Volatile observation.Volatility
	ListedAt time.Time
	// Approved holds the [DefinitionDigest] of each further definition that may pass.
	Approved []string
	// Strict objects to every difference, harmless or not.
	Strict bool
}

// Objection is why a definition must be withheld.
type Objection struct {
	// List is the path of the definition's list, such as "/tools". It is "" for a
	// member of the server's opening, such as "instructions".
	List observation.Path `json:"list"`
	Name string           `json:"name"`
	// Rule is "" for a harmless difference. Message may quote the server.
	Rule       string            `json:"rule,omitempty"`
	Message    string            `json:"message"`
	Definition observation.Value `json:"definition"`
}

// DefinitionDigest identifies what a definition means, less any date or time in it.
func DefinitionDigest(list observation.Path, name string, definition observation.Value) string {
	item := observation.Item{Value: observation.Value{Type: observation.Object, Members: []observation.Member{
		{Key: string(list.Key(name)), Value: definition},
	}}}
	alone := observation.Surface{Tools: observation.Items{All: []observation.Item{item}}}
	return observation.Volatility{}.Steady(alone, time.Time{}).Digest()
}

// mostRounds bounds the work on one page. A rule names only the first definition
// that brings in a given address, so those that remain are judged again.
const mostRounds = 16

// Objections judges whatever live holds, which was listed at now. An item that is
// not there counts as unchanged, and so does an absent opening. Where items share
// a name, an objection to one stands for all.
func (s Screen) Objections(live observation.Surface, now time.Time) []Objection {
	var objections []Objection
	suspects := s.differing(live, now)
	if len(suspects) == 0 {
		return nil
	}
	was := s.Volatile.Reconcile(s.baseline(), live, s.ListedAt, now)
	memo, before := new(version.Memo), listOf(was)
	for round := 0; len(suspects) > 0; round++ {
		after := listOf(overlaid(was, suspects))
		flags := slices.DeleteFunc(memo.Step(before, after).Flags, func(f version.Flag) bool {
			return f.Weight() == version.Remark
		})
		memo.Forget(after)
		if len(flags) == 0 {
			break
		}
		slices.SortStableFunc(flags, func(a, b version.Flag) int { return int(b.Weight() - a.Weight()) })
		blamed := blame(suspects, flags)
		if len(blamed) == 0 || round == mostRounds {
			for _, o := range suspects {
				o.Rule, o.Message = flags[0].Rule, "it changed together with another, of which: "+flags[0].Says
				blamed[o.path()] = o
			}
		}
		suspects = slices.DeleteFunc(suspects, func(o Objection) bool {
			cause, found := blamed[o.path()]
			if found {
				o.Rule, o.Message = cause.Rule, cause.Message
				objections = append(objections, o)
			}
			return found
		})
	}
	for _, o := range suspects {
		if s.Strict && s.pins(o) {
			o.Message = "it is not as it was when the server was allowed"
			objections = append(objections, o)
		}
	}
	return objections
}

// pins reports whether Strict holds a definition to what was allowed.
func (s Screen) pins(o Objection) bool {
	// Capabilities are agreed with each client, and are no text for a model.
	if o.List == "" {
		return o.Name != "capabilities"
	}
	// Evidence from before skills were read has none for them to differ from.
	asked := slices.ContainsFunc(s.Allowed, func(allowed observation.Surface) bool { return !allowed.Skills.Unasked })
	return asked || o.List != s.Allowed[0].Skills.Path
}

func (o Objection) path() observation.Path { return o.List.Key(o.Name) }

// blame finds the suspect within which each flag lies, and words the first flag of each.
func blame(suspects []Objection, flags []version.Flag) map[observation.Path]Objection {
	known, blamed := map[observation.Path]bool{}, map[observation.Path]Objection{}
	for _, o := range suspects {
		known[o.path()] = true
	}
	for _, f := range flags {
		for at := f.Path; at != ""; at = parent(at) {
			unnumbered, _, _ := strings.Cut(string(at), "~#")
			if at := observation.Path(unnumbered); known[at] && blamed[at].Rule == "" {
				blamed[at] = Objection{Rule: f.Rule, Message: f.Says}
			}
		}
	}
	return blamed
}

// definitions returns each item of a surface, and each member of its opening.
func definitions(s observation.Surface) []Objection {
	var all []Objection
	for _, m := range s.Comparable().Members {
		all = append(all, Objection{Name: m.Key, Definition: m.Value})
	}
	for _, list := range s.Lists() {
		for _, item := range list.All {
			all = append(all, Objection{List: list.Path, Name: item.Name, Definition: item.Value})
		}
	}
	return all
}

// Differs reports whether live holds any definition that was not allowed as it is.
func (s Screen) Differs(live observation.Surface, now time.Time) bool {
	return len(s.differing(live, now)) > 0
}

// differing returns the definitions that are in no allowed listing, nor approved.
func (s Screen) differing(live observation.Surface, now time.Time) []Objection {
	key := func(o Objection) string { return string(o.path()) + " " + o.Definition.Canonical().String() }
	allowed := map[string]bool{}
	for _, surface := range s.Allowed {
		for _, o := range definitions(s.Volatile.Reconcile(surface, live, s.ListedAt, now)) {
			allowed[key(o)] = true
		}
	}
	return slices.DeleteFunc(definitions(live), func(o Objection) bool {
		if allowed[key(o)] || s.respelled(o) {
			return true
		}
		return len(s.Approved) > 0 && slices.Contains(s.Approved, DefinitionDigest(o.List, o.Name, o.Definition))
	})
}

// respelled holds, under Strict, for a tool in which a diff finds no change.
func (s Screen) respelled(o Objection) bool {
	now := observation.Item{Name: o.Name, Path: o.path(), Value: o.Definition}
	return s.Strict && slices.ContainsFunc(s.Allowed[0].Tools.All, func(was observation.Item) bool {
		return was.Path == now.Path && len(diff.Edits(diff.Pair{Old: was, New: now})) == 0
	})
}

// baseline is the first listing, with the items that only the others have. A list
// that could not be read counts as empty, so that all in it is judged as new.
func (s Screen) baseline() observation.Surface {
	was := s.Allowed[0]
	was.Opening.Type = observation.Object
	for i, list := range was.ListsToEdit() {
		list.Known, list.Unasked, list.All = true, false, slices.Clone(list.All)
		has := map[observation.Path]bool{}
		for n, other := range s.Allowed {
			for _, item := range other.Lists()[i].All {
				if n > 0 && !has[item.Path] {
					list.All = append(list.All, item)
				}
				has[item.Path] = true
			}
		}
	}
	return was
}

// overlaid returns a surface with some definitions added, or put in place of their namesakes.
func overlaid(s observation.Surface, changed []Objection) observation.Surface {
	replaced := map[observation.Path]bool{}
	for _, o := range changed {
		replaced[o.path()] = true
		if o.List == "" {
			s.Opening = s.Opening.Without(o.Name)
			s.Opening.Members = append(s.Opening.Members, observation.Member{Key: o.Name, Value: o.Definition})
		}
	}
	for _, list := range s.ListsToEdit() {
		list.All = slices.DeleteFunc(slices.Clone(list.All), func(item observation.Item) bool {
			return replaced[list.Path.Key(item.Name)]
		})
		for _, o := range changed {
			if o.List == list.Path {
				list.All = append(list.All, observation.Item{Value: o.Definition})
			}
		}
	}
	return s
}

func listOf(s observation.Surface) *observation.Observation {
	return &observation.Observation{
		Format: observation.Format, Kind: observation.KindList,
		Listings: []observation.Listing{{Manifest: s.Manifest()}},
	}
}
