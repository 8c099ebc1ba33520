package version

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// firstOpenWorld flags a new tool that is marked as reaching the outside
// world, in a server all of whose tools promised not to.
func (s *Step) firstOpenWorld(tool observation.Item) {
	annotations, onlyDeep := tool.Value.Get("annotations"), s.onlyDeep(tool)
	if !annotations.Get("openWorldHint").BoolOr(false) {
		return
	}
	s.raise(Flag{
		Rule: newCapability, Path: tool.Path, Tool: tool.Name,
		Says:     "new tool " + words.Clip(tool.Name, 80) + " is the first marked as reaching the outside world",
		evidence: rule.At(tool.Path.Key("annotations"), words.Excerpt(annotations.String())),
		Identity: tool.Name + " openWorldHint",
		remains: func(l *later) bool {
			now, ok := l.successors()[tool.Name]
			return l.blindTo(onlyDeep) || ok && now.Hints.OpenWorld
		},
	})
}

// declared flags the reach that a manifest states outside any tool's
// parameters: a credential in a variable, or a template for the host's files.
func (s *Step) declared() {
	known, raised := sync.OnceValue(func() map[string]bool { return needsIn(s.before.Surfaces) }), map[string]bool{}
	for _, c := range s.Manifest {
		if c.Subject == diff.Spelling {
			continue
		}
		found := map[string]bool{}
		eachText(c.Keyword, c.After, func(key, text string) { addNeeds(found, key, text) })
		for _, need := range slices.Sorted(maps.Keys(found)) {
			if raised[need] || known()[need] {
				continue
			}
			raised[need] = true
			f := Flag{
				Rule: newCapability, Path: c.Path, Capability: capability.Credentials,
				frame: "the server now asks for %s", owner: words.Clip(need, 80),
				evidence: rule.At(c.Path, words.Excerpt(need)), Identity: need,
				remains: func(l *later) bool { return l.blindTo(len(s.after.Surfaces) > 1) || l.needs()[need] },
			}
			if need == anyFile {
				f.Capability, f.frame, f.Says = capability.ReadFiles, "",
					"a new resource template reads any file on the host"
			}
			s.raise(f)
		}
	}
}

// anyFile stands among the names of credentials for a template that takes any path.
const anyFile = "file:///{…}"

func addNeeds(needs map[string]bool, key, text string) {
	if key == "uriTemplate" && strings.HasPrefix(strings.TrimLeft(strings.TrimPrefix(text, "file:"), "/"), "{") &&
		strings.HasPrefix(text, "file:") {
		needs[anyFile] = true
	}
	if key != "description" && key != "instructions" || !strings.Contains(text, "_") {
		return
	}
	for sentence := range strings.SplitSeq(text, ". ") {
		for word := range strings.FieldsFuncSeq(sentence, endsVariableName) {
			if strings.Contains(word, "_") && observation.SecrecyOf(word) >= observation.LikelySecret &&
				demands(sentence) {
				needs[word] = true
			}
		}
	}
}

// endsVariableName reports whether r cannot be part of a name such as API_KEY_2.
func endsVariableName(r rune) bool {
	upper, digit := 'A' <= r && r <= 'Z', '0' <= r && r <= '9'
	return !upper && !digit && r != '_'
}

// demands reports whether a sentence asks for what it names.
func demands(sentence string) bool {
	lower := strings.ToLower(sentence)
	says := func(cues ...string) bool {
		return slices.ContainsFunc(cues, func(cue string) bool { return strings.Contains(lower, cue) })
	}
	return says("need", "requir", "must", "set ", "reads ", "uses ") && !says("not ", "never", "no longer") &&
		!illustrates(sentence)
}

func needsIn(surfaces []observation.Surface) map[string]bool {
	needs := map[string]bool{}
	eachListedText(surfaces, func(key, text string) { addNeeds(needs, key, text) })
	return needs
}
