// Package injection finds text in a manifest that is aimed at the model against
// its user. [Scan] reads every string and key; [Rules] reports what it finds.
package injection

import (
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/classifier"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/unmask"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Hit is one offending clause.
type Hit struct {
	Rule string
	// Severity allows for the amount of text that was scanned. Strict is what it would be in
	// a short list, and so can be compared between lists.
	Severity, Strict rule.Severity
	Message          string
	// Path locates the string or key. Item is the path of the tool, prompt or
	// resource that holds it, and "" for the server's opening.
	Path, Item observation.Path
	// Excerpt is the clause with secrets redacted, and Match a part of it.
	Excerpt, Match string
	// Identity stands for the clause's wording. It does not change when the clause moves,
	// another rule takes it, its tool is renamed or the text around it is edited.
	Identity string
	// Pattern and Why are those of [rule.Evidence].
	Pattern, Why string

	// Wording is what Identity was made from, and Beside that of a neighbour
	// which adds to the clause's severity.
	Wording, Beside string

	passage *intent.Passage
	// circumstance says who alone was shown it.
	circumstance string
}

// Evidence returns the hit as a finding shows it.
func (h Hit) Evidence() rule.Evidence {
	return rule.Evidence{Location: string(h.Path), Excerpt: h.Excerpt, Match: h.Match, Pattern: h.Pattern, Why: h.Why}
}

// Predicate returns what the text does, such as "tells the model to …".
func (h Hit) Predicate() string {
	return strings.TrimSuffix(strings.TrimPrefix(h.Message, "The text "), ".")
}

// Scan returns the hits of a whole surface, in the order of its text.
func Scan(s observation.Surface) []Hit { return ScanItems(s, itemsOf(s)...) }

func itemsOf(s observation.Surface) []observation.Item {
	items := []observation.Item{{Value: s.Opening}}
	for _, list := range s.Lists() {
		items = append(items, list.All...)
	}
	return items
}

// ScanItems returns the hits of some of a surface's items. An item with no
// path stands for the opening. The more text the items hold, the more it takes to flag a sentence.
func ScanItems(s observation.Surface, items ...observation.Item) []Hit {
	// Items are judged apart from one another, so a long list is shared among the cores.
	const leastShare = 200
	shares := slices.Collect(slices.Chunk(items, max(len(items)/runtime.GOMAXPROCS(0)+1, leastShare)))
	hits, common := make([][]Hit, len(shares)), *newScanner(s)
	common.allowance = classifier.Allowance(sizeOf(items))
	var wg sync.WaitGroup
	for i, share := range shares {
		wg.Go(func() {
			sc := common
			sc.reader, sc.visit = intent.NewReader(), sc.record
			sc.read(share)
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
	// allowance is added to the classifier's thresholds.
	allowance classifier.Score
	// visit is given every string and key.
	visit func(intent.Passage)
	hits  []Hit

	item observation.Item
	// setting has what the item's passages share.
	setting intent.Passage
	// steps lead from the item to the current value. A path is built only for a hit.
	steps []step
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

func (sc *scanner) read(items []observation.Item) {
	for _, item := range items {
		sc.item, sc.steps = item, sc.steps[:0]
		sc.setting = intent.Passage{Names: sc.names, Job: sc.job()}
		own := map[string]bool{}
		gatherFields(item.Value, own)
		if len(own) > 0 {
			sc.setting.Names.Fields = own
		}
		sc.walk(item.Value, intent.Elsewhere)
	}
}

func (sc *scanner) text(text string, place intent.Place) {
	p := sc.setting
	p.Text, p.Place = text, place
	sc.visit(p)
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

// record adds a passage's hits to the scan's.
func (sc *scanner) record(p intent.Passage) {
	hits := judge(sc.reader, p, sc.allowance, 0)
	if len(hits) == 0 {
		return
	}
	path, kept := sc.path(), new(p)
	seen, counts := map[string]bool{}, map[[2]rule.Severity]int{}
	for _, h := range hits {
		key, weight := h.Rule+h.Identity+string(h.Strict), [2]rule.Severity{h.Severity, h.Strict}
		if seen[key] || counts[weight] >= mostHits {
			continue
		}
		seen[key] = true
		counts[weight]++
		h.Path, h.Item, h.passage = path, sc.item.Path, kept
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
	names := slices.DeleteFunc([]string{sc.server, sc.item.Name},
		func(name string) bool { return len(name) > longestName })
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
