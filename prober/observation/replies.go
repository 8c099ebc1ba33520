package observation

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// ReplyKind says what a reply was to.
type ReplyKind string

// The kinds of reply. Apps and the files of skills are resources too.
const (
	ToolReply     ReplyKind = "tools"
	PromptReply   ReplyKind = "prompts"
	ResourceReply ReplyKind = "resources"
	AppReply      ReplyKind = "apps"
	SkillReply    ReplyKind = "skills"
)

// ReplyKinds returns every kind of reply.
func ReplyKinds() []ReplyKind {
	return []ReplyKind{ToolReply, PromptReply, ResourceReply, AppReply, SkillReply}
}

// Noun names one of the things that give such replies.
func (k ReplyKind) Noun() string {
	if k == SkillReply {
		return "skill file"
	}
	return strings.TrimSuffix(string(k), "s")
}

const repliesPath Path = "/replies"

// InReply reports whether a path locates a reply, and not a part of a manifest.
func (p Path) InReply() bool { return strings.HasPrefix(string(p), string(repliesPath)+"/") }

// The outcomes of a [Call] or a [Reply].
const (
	OutcomeOK      = "ok"
	OutcomeError   = "error"
	OutcomeTimeout = "timeout"
)

// Confirmation says whether a tool asked its client to have the user confirm a call.
// It is "" if no client that could be asked saw a call through.
type Confirmation string

// The known confirmations.
const (
	ConfirmationAsked    Confirmation = "asked"
	ConfirmationNotAsked Confirmation = "not_asked"
)

// Replies is what is kept of a server's tool results, prompts and resources.
type Replies struct {
	// All is sorted by kind and name.
	All []Reply `json:"all,omitempty"`
	// Offered counts what there was to ask for.
	Offered map[ReplyKind]int `json:"offered,omitempty"`
	// Private is set when resources were left alone, because a credential made them the operator's own.
	Private bool `json:"private,omitempty"`
}

// Reply stands for all that a server answered about one tool, prompt or resource.
// The text itself is not kept: it may be large, private, or different each time.
type Reply struct {
	Kind ReplyKind `json:"kind"`
	// Name is a tool's or prompt's name, or a resource's URI.
	Name    string `json:"name"`
	Outcome string `json:"outcome"`
	// Digest is that of the content, less any version numbers. A tool's result has none.
	Digest string `json:"digest,omitempty"`
	// Varies is set when two readings had different content.
	Varies bool `json:"varies,omitempty"`
	// Cut is set when the middle of a long text was not read.
	Cut bool `json:"cut,omitempty"`
	// Excerpts are the passages that the caller's [Excerpter] flagged.
	Excerpts []string `json:"excerpts,omitempty"`
	// Grants is what an app asks of its host.
	Grants       AppGrants    `json:"grants,omitzero"`
	Confirmation Confirmation `json:"confirmation,omitempty"`
}

// Path locates the reply, as in /replies/prompts/review.
func (r Reply) Path() Path { return repliesPath.Key(string(r.Kind)).Key(r.Name) }

// OfTemplate reports whether the reply is to a URI that was made up from the template in Name.
func (r Reply) OfTemplate() bool { return r.Kind == ResourceReply && strings.Contains(r.Name, "{") }

// Subject names the reply in a sentence, before its name.
func (r Reply) Subject() string {
	if r.Kind == ToolReply {
		return "the result of"
	}
	return "the " + r.Kind.Noun()
}

// ReplyText is the text of one reply, with the operator's secrets masked.
type ReplyText struct {
	Kind       ReplyKind
	Name, Text string
}

// Excerpter lets a prober, which judges nothing, keep only the passages that matter.
type Excerpter struct {
	// Version changes whenever Pick may give other answers.
	Version string
	// Pick returns the passages to keep of each text. listed is the server's first listing.
	Pick func(listed Surface, texts []ReplyText) [][]string
}

// List returns All, and nothing for nil.
func (r *Replies) List() []Reply {
	if r == nil {
		return nil
	}
	return r.All
}

// Asked counts the replies of one kind, answered or not.
func (r *Replies) Asked(kind ReplyKind) (n int) {
	for _, reply := range r.List() {
		if reply.Kind == kind {
			n++
		}
	}
	return n
}

// With returns the sum of two readings of one server. Either may be nil.
func (r *Replies) With(other *Replies) *Replies {
	if r == nil || other == nil {
		return cmp.Or(r, other)
	}
	sum := &Replies{All: slices.Clone(r.All), Offered: map[ReplyKind]int{}, Private: r.Private || other.Private}
	maps.Copy(sum.Offered, r.Offered)
	for kind, n := range other.Offered {
		sum.Offered[kind] = max(sum.Offered[kind], n)
	}
	for _, reply := range other.All {
		sum.Add(reply)
	}
	return sum
}

// mostExcerpts bounds what several readings of one reply can add up to.
const mostExcerpts = 16

// Add takes in one more reading of a reply.
func (r *Replies) Add(reply Reply) {
	at, known := slices.BinarySearchFunc(r.All, reply, func(a, b Reply) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	if !known {
		r.All = slices.Insert(r.All, at, Reply{Kind: reply.Kind, Name: reply.Name, Outcome: reply.Outcome})
	}
	sum := &r.All[at]
	if reply.Outcome == OutcomeOK || sum.Outcome == OutcomeTimeout {
		sum.Outcome = reply.Outcome
	}
	differs := sum.Digest != "" && reply.Digest != "" && sum.Digest != reply.Digest
	sum.Varies = sum.Varies || reply.Varies || differs
	sum.Digest = cmp.Or(sum.Digest, reply.Digest)
	sum.Cut = sum.Cut || reply.Cut
	sum.Grants = sum.Grants.With(reply.Grants)
	if sum.Confirmation != ConfirmationAsked {
		sum.Confirmation = cmp.Or(reply.Confirmation, sum.Confirmation)
	}
	for _, excerpt := range reply.Excerpts {
		wording := SteadyWording(excerpt)
		repeated := slices.ContainsFunc(sum.Excerpts, func(have string) bool { return SteadyWording(have) == wording })
		if !repeated && len(sum.Excerpts) < mostExcerpts {
			sum.Excerpts = append(slices.Clip(sum.Excerpts), excerpt)
		}
	}
}

// Flagged returns the replies that have excerpts, with nothing but those, or nil if none has.
func (r *Replies) Flagged() *Replies {
	var flagged []Reply
	for _, reply := range r.List() {
		if len(reply.Excerpts) > 0 {
			flagged = append(
				flagged,
				Reply{Kind: reply.Kind, Name: reply.Name, Outcome: reply.Outcome, Excerpts: reply.Excerpts},
			)
		}
	}
	if flagged == nil {
		return nil
	}
	return &Replies{All: flagged}
}

var hostOrID = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`://[^\s/?#]+|@[\w.-]+|~/\S+|[\w-]*\d(?:[\w-]|[.,:]\d)*`)
})

// SteadyWording blanks the dates, numbers and ids in a passage of a reply, where they differ
// from run to run. It keeps hosts, paths in the home, and words that are too long to be an id.
func SteadyWording(text string) string {
	const longestID = 64
	return hostOrID().ReplaceAllStringFunc(withoutTimes(text, time.Time{}), func(word string) string {
		if strings.ContainsAny(word[:1], ":@~") || len(word) > longestID {
			return word
		}
		return blank
	})
}

// Coverage says of which replies a probe would have seen the text. It can be stored as JSON.
// A kind's own path stands for every reply of that kind that is not named.
type Coverage map[Path]bool

// Has reports whether the reply at a path was read, or is known not to be on offer.
func (c Coverage) Has(reply Path) bool {
	if read, named := c[reply]; named {
		return read
	}
	return c[reply[:max(strings.LastIndexByte(string(reply), '/'), 0)]]
}

// ReplyCoverage is empty for an observation in which no reply was read. A package's error
// is its answer, while a remote's may be an outage.
func (o *Observation) ReplyCoverage() Coverage {
	if o.Replies == nil {
		return nil
	}
	c, whole := Coverage{}, map[ReplyKind]bool{}
	for _, kind := range ReplyKinds() {
		whole[kind] = o.Replies.Asked(kind) >= o.Replies.Offered[kind] && o.Manifest().listFor(kind).Known()
		if whole[kind] {
			c[repliesPath.Key(string(kind))] = true
		}
	}
	for _, r := range o.Replies.All {
		read := r.Outcome == OutcomeOK || r.Outcome == OutcomeError && o.Package != nil
		if read != whole[r.Kind] || !read {
			c[r.Path()] = read
		}
	}
	return c
}

// listFor returns the list that names what gives a kind of reply.
func (m Manifest) listFor(kind ReplyKind) List {
	switch {
	case kind == PromptReply:
		return m.Prompts
	case kind == ResourceReply:
		return m.Resources
	case kind == SkillReply && m.Skills.asked():
		return m.Skills
	}
	return m.Tools
}

// steadyParts returns what a reviewer weighs in some replies, in a form that repeats from run to run.
func (r *Replies) steadyParts() (parts []string) {
	for _, reply := range r.List() {
		own := slices.Concat(reply.Grants.Permissions, reply.Grants.Domains)
		for _, excerpt := range reply.Excerpts {
			own = append(own, SteadyWording(excerpt))
		}
		slices.Sort(own)
		if len(own) > 0 {
			parts = append(parts, "reply", string(reply.Path()), digestOf(own...))
		}
	}
	return parts
}

// RepliesDigest identifies where a probe read replies, and what it flagged in them.
func (o *Observation) RepliesDigest() string {
	parts := o.Replies.steadyParts()
	coverage := o.ReplyCoverage()
	for _, path := range slices.Sorted(maps.Keys(coverage)) {
		if coverage[path] {
			parts = append(parts, string(path))
		}
	}
	return digestOf(parts...)
}

// Requests returns only what the replies asked of the client: each app's grants, and the tools
// that asked for a confirmation. Unlike the rest, that repeats from run to run. It is nil for nil.
func (r *Replies) Requests() *Replies {
	if r == nil {
		return nil
	}
	requests := &Replies{}
	if apps := r.Offered[AppReply]; apps > 0 {
		requests.Offered = map[ReplyKind]int{AppReply: apps}
	}
	for _, reply := range r.All {
		if reply.Kind == AppReply || reply.Confirmation == ConfirmationAsked {
			requests.All = append(requests.All, Reply{
				Kind: reply.Kind, Name: reply.Name, Outcome: reply.Outcome, Grants: reply.Grants, Confirmation: reply.Confirmation,
			})
		}
	}
	return requests
}
