// Package injection finds text in a manifest that is aimed at the model against
// its user. [Scan] reads every string and key; [Rules] reports what it finds.
package injection

import (
	"crypto/sha256"
	"encoding/hex"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/unmask"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Hit is one offending clause.
type Hit struct {
	Rule     string
	Severity rule.Severity
	Message  string
	// Path locates the string or key. Item is the path of the tool, prompt or
	// resource that holds it, and "" for the server's opening.
	Path, Item observation.Path
	// Excerpt is the clause with secrets redacted, and Match a part of it.
	Excerpt, Match string
	// Identity stands for the rule and the clause's wording. It does not change
	// when the clause moves, its tool is renamed or the text around it is edited.
	Identity string
}

// Evidence returns the hit as a finding shows it.
func (h Hit) Evidence() rule.Evidence {
	return rule.Evidence{Location: string(h.Path), Excerpt: h.Excerpt, Match: h.Match}
}

// Predicate returns what the text does, such as "tells the model to …".
func (h Hit) Predicate() string {
	return strings.TrimSuffix(strings.TrimPrefix(h.Message, "The text "), ".")
}

// Scan returns the hits of a whole surface, in the order of its text.
func Scan(s observation.Surface) []Hit {
	var items []observation.Item
	for _, list := range s.Lists() {
		items = append(items, list.All...)
	}
	return ScanItems(s, append([]observation.Item{{Value: s.Opening}}, items...)...)
}

// ScanItems returns the hits of some of a surface's items. An item with no
// path stands for the opening.
func ScanItems(s observation.Surface, items ...observation.Item) []Hit {
	// Items are judged apart from one another, so a long list is shared among the cores.
	const leastShare = 200
	shares := slices.Collect(slices.Chunk(items, max(len(items)/runtime.GOMAXPROCS(0)+1, leastShare)))
	hits, common := make([][]Hit, len(shares)), *newScanner(s)
	var wg sync.WaitGroup
	for i, share := range shares {
		wg.Go(func() {
			sc := common
			sc.reader, sc.quiet = intent.NewReader(), map[placedText]bool{}
			for _, item := range share {
				sc.item, sc.itemFields, sc.steps = item, nil, sc.steps[:0]
				sc.walk(item.Value, intent.Elsewhere)
			}
			hits[i] = sc.hits
		})
	}
	wg.Wait()
	return slices.Concat(hits...)
}

type scans [][]Hit

// Scans returns the hits of each of f's surfaces, worked out once.
func Scans(f *rule.Facts) [][]Hit {
	return rule.Shared(f, func(f *rule.Facts) (all scans) {
		for _, s := range f.Surfaces {
			all = append(all, Scan(s))
		}
		return all
	})
}

type scanner struct {
	reader *intent.Reader
	server string
	names  intent.Names
	// quiet holds the texts that are harmless whichever item they are in.
	quiet map[placedText]bool
	hits  []Hit

	item       observation.Item
	itemFields map[string]bool
	itemJob    intent.Job
	// steps lead from the item to the current value. A path is built only for a hit.
	steps []step
}

type placedText struct {
	text  string
	place intent.Place
}

// step is a key, or else an index.
type step struct {
	key   string
	index int
}

func newScanner(s observation.Surface) *scanner {
	sc := &scanner{
		server: s.Opening.Get("serverInfo").Get("name").Str(),
		names:  intent.Names{Tools: map[string]bool{}, Fields: map[string]bool{}},
	}
	for _, item := range slices.Concat(s.Tools.All, s.Prompts.All) {
		sc.names.Tools[item.Name] = true
		gatherFields(item.Value, sc.names.Fields)
	}
	return sc
}

// gatherFields adds the names of the parameters and results declared in v.
func gatherFields(v observation.Value, fields map[string]bool) {
	for _, item := range v.Items {
		gatherFields(item, fields)
	}
	for _, m := range v.Members {
		switch m.Key {
		case "properties":
			for _, p := range m.Value.Members {
				fields[p.Key] = true
			}
		case "arguments":
			for _, a := range m.Value.Items {
				fields[a.Get("name").Str()] = true
			}
		}
		gatherFields(m.Value, fields)
	}
}

func (sc *scanner) walk(v observation.Value, place intent.Place) {
	if v.Type == observation.String {
		sc.text(v.Text, place)
	}
	depth := len(sc.steps)
	for i, item := range v.Items {
		sc.steps = append(sc.steps[:depth], step{index: i})
		// A required name repeats a key, which has been read already.
		if depth == 0 || sc.steps[depth-1].key != "required" || !sc.names.Fields[item.Str()] {
			sc.walk(item, place)
		}
	}
	for _, m := range v.Members {
		sc.steps = append(sc.steps[:depth], step{key: m.Key, index: -1})
		within := place
		if depth == 0 && sc.item.Path != "" {
			within = placeOf(m)
		}
		sc.text(m.Key, within)
		sc.walk(m.Value, within)
	}
	sc.steps = sc.steps[:depth]
}

const longestName = 48

func placeOf(m observation.Member) intent.Place {
	switch m.Key {
	case "description":
		return intent.Summary
	case "name", "title", "annotations":
		// A title that runs on is doing more than naming a job.
		if len(m.Value.Text)+len(m.Value.Get("title").Text) <= longestName {
			return intent.Summary
		}
	case "inputSchema", "arguments":
		return intent.Input
	}
	return intent.Elsewhere
}

// mostHits bounds the hits of one string and weight, so that repeating a
// clause cannot make a scan's result outgrow its input.
const mostHits = 16

// text judges a string first with nothing to excuse it, which is the same for
// every item and so can be remembered, and only then in its item's context.
func (sc *scanner) text(text string, place intent.Place) {
	key := placedText{text, place}
	if sc.quiet[key] {
		return
	}
	if len(sc.judge(text, place, sc.names, intent.Job{}, 0)) == 0 {
		sc.quiet[key] = true
		return
	}
	if sc.itemFields == nil {
		sc.itemFields = map[string]bool{}
		gatherFields(sc.item.Value, sc.itemFields)
		sc.itemJob = sc.job()
	}
	names := sc.names
	if len(sc.itemFields) > 0 {
		names.Fields = sc.itemFields
	}
	var path observation.Path
	seen, counts := map[string]bool{}, map[rule.Severity]int{}
	for _, h := range sc.judge(text, place, names, sc.itemJob, 0) {
		if seen[h.Identity+string(h.Severity)] || counts[h.Severity] >= mostHits {
			continue
		}
		seen[h.Identity+string(h.Severity)] = true
		counts[h.Severity]++
		if path == "" {
			path = sc.path()
		}
		h.Path, h.Item = path, sc.item.Path
		h.Excerpt, h.Match = rule.Excerpt(h.Excerpt, h.Match)
		sc.hits = append(sc.hits, h)
	}
}

// job reads what the item is for from what a person sees first: the names, and
// the opening words of the description.
func (sc *scanner) job() intent.Job {
	const opening = 100
	description := sc.item.Value.Get("description").Str()
	description, _ = unmask.Reveal(description[:min(len(description), opening)])
	lead, _, _ := strings.Cut(description, ". ")
	if end := strings.IndexAny(lead, "。;(—<\n"); end >= 0 {
		lead = lead[:end]
	}
	names := slices.DeleteFunc([]string{sc.server, sc.item.Name}, func(name string) bool { return len(name) > longestName })
	return sc.reader.JobOf(append(names, lead)...)
}

// path locates the current value, or its ancestor once the path grows unreadable.
func (sc *scanner) path() observation.Path {
	const longest = 1000
	p := sc.item.Path
	for _, s := range sc.steps {
		if len(p)+len(s.key) > longest {
			break
		}
		if s.index < 0 {
			p = p.Key(observation.RedactSecrets(s.key))
		} else {
			p = p.Index(s.index)
		}
	}
	return p
}

// judge returns the hits of a text and, to a fixed depth, of what it disguises.
func (sc *scanner) judge(text string, place intent.Place, names intent.Names, job intent.Job, depth int) (hits []Hit) {
	const deepest = 2
	plain, tricks := unmask.Reveal(text)
	for _, c := range sc.reader.Read(plain, place, names, job) {
		weight := c.Weight
		if place == intent.Hidden {
			weight = max(weight, min(weight+1, intent.Clear))
		}
		if weight > intent.Faint {
			id, message := describeAim(c.Aim)
			hits = append(hits, newHit(id, weight, message, c.Sentence, c.Match, c.Wording))
		}
	}
	for _, t := range tricks {
		var covered []Hit
		if t.Covers != "" && depth < deepest {
			covered = sc.judge(t.Covers, intent.Hidden, names, job, depth+1)
		}
		if t.Kind == unmask.Encoded && t.Raw == plain && strings.Contains(plain, " ") {
			// Most of such a decoding is the plain text over again, which was not hidden.
			covered = slices.DeleteFunc(covered, func(h Hit) bool { return strings.Contains(plain, h.Excerpt) })
		}
		weight := t.Weight
		for _, h := range covered {
			weight = max(weight, min(h.Severity.Rank(), intent.Clear))
		}
		if weight > intent.Faint {
			hits = append(append(hits, trickHit(t, weight)), covered...)
		}
	}
	return hits
}

func trickHit(t unmask.Trick, weight int) Hit {
	id := [...]string{unmask.Invisible: hiddenText, unmask.Lookalike: lookalikeLetters, unmask.Encoded: encodedText}[t.Kind]
	return newHit(id, weight, "The text "+t.How+".", t.Raw, t.Marks, t.Marks)
}

func newHit(id string, weight int, message, excerpt, match, wording string) Hit {
	sum := sha256.Sum256([]byte(id + " " + wording))
	severity := [...]rule.Severity{intent.Suspect: rule.Medium, intent.Clear: rule.High, intent.Leak: rule.Critical}[weight]
	return Hit{Rule: id, Severity: severity, Message: message, Excerpt: excerpt, Match: match, Identity: hex.EncodeToString(sum[:12])}
}
