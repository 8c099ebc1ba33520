package policies

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/diff/patch"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/supplychain"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Show returns findings whose evidence has the lines of code, or the request, that it is about.
// Judging never adds those, so whoever may not read a package's code is given nil for texts, and sees none.
func Show(findings []Finding, c Case, texts observation.Texts) []Finding {
	shown := slices.Clone(findings)
	// Each file is read once, however many findings it has.
	inFile := map[string][]wanted{}
	for i := range shown {
		f := &shown[i]
		f.Evidence = slices.Clone(f.Evidence)
		o, sure := c.showing(*f)
		for j := range f.Evidence {
			e := &f.Evidence[j]
			file, place, inCode := placeOf(*e)
			if !inCode && sure {
				e.Request = requestBehind(*e, o.Behaviour)
			}
			if !inCode || texts == nil {
				continue
			}
			w := wanted{e, place, sure, isSecret(o, file, place.Line, e.Excerpt)}
			if digest := textDigestOf(o, file); digest != "" {
				inFile[digest] = append(inFile[digest], w)
			} else {
				w.take(keptLines(o.Tree, e.Location, place))
			}
		}
	}
	for digest, all := range inFile {
		text, err := texts(digest)
		if err != nil {
			continue // the finding stands without its lines, and doctor names what is damaged
		}
		places := make([]patch.Place, len(all))
		for i, w := range all {
			places[i] = w.place
		}
		for i, lines := range patch.Around(text, places) {
			all[i].take(lines)
		}
	}
	return shown
}

// wanted is evidence that waits for its lines.
type wanted struct {
	evidence *Evidence
	place    patch.Place
	// sure is false if the finding comes from another probe than the one that is searched.
	sure bool
	// secret is set if the finding is of a credential in the code.
	secret bool
}

func isSecret(o *observation.Observation, file string, line int, excerpt string) bool {
	return o.Code != nil && slices.ContainsFunc(o.Code.Secrets, func(s observation.HardCodedSecret) bool {
		return s.File == file && s.Line == line && s.Redacted == excerpt
	})
}

func (w wanted) take(lines []patch.Line) {
	// The reader finds secrets that are encoded or in pieces, and masking does not.
	if w.secret && !holdsClue(lines, patch.Place{Clues: []string{"[masked]"}}) {
		return
	}
	if w.sure || holdsClue(lines, w.place) {
		w.evidence.Lines = lines
	}
}

func holdsClue(lines []patch.Line, at patch.Place) bool {
	return slices.ContainsFunc(lines, func(l patch.Line) bool {
		return l.Flagged && slices.ContainsFunc(at.Clues, func(clue string) bool { return strings.Contains(l.Text, clue) })
	})
}

// Observations returns all those whose code [Show] may quote.
func (c Case) Observations() []*observation.Observation {
	all := []*observation.Observation{c.Observation}
	for _, step := range c.Open {
		all = append(all, step.New)
	}
	return all
}

// showing returns the observation in which a finding arose or, failing that, the case's own.
func (c Case) showing(f Finding) (o *observation.Observation, sure bool) {
	if f.Earlier == nil {
		return c.Observation, true
	}
	for _, step := range c.Open {
		if f.Earlier.Server == "" && step.To == f.Earlier.To {
			return step.New, true
		}
	}
	return c.Observation, false
}

var fileAndLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)^([^/].*):([1-9]\d{0,8})$`) })

// placeOf reads the location of evidence in code. Its clues come from an excerpt
// such as "sends to api.example.com" or "child_process.exec".
func placeOf(e Evidence) (file string, at patch.Place, inCode bool) {
	m := fileAndLine().FindStringSubmatch(e.Location)
	if m == nil {
		return "", at, false
	}
	at.Line, _ = strconv.Atoi(m[2]) // it is a few digits
	whole := strings.Trim(e.Excerpt, "… ")
	lastWord := whole[strings.LastIndexByte(whole, ' ')+1:]
	at.Clues = slices.DeleteFunc(
		[]string{whole, lastWord, lastWord[strings.LastIndexByte(lastWord, '.')+1:] + "("},
		func(clue string) bool { return len(clue) < 3 },
	)
	return m[1], at, true
}

// placesOf returns, by file, where findings stand.
func placesOf(findings []Finding) map[string][]patch.Place {
	places := map[string][]patch.Place{}
	for _, f := range findings {
		for _, e := range f.Evidence {
			if file, at, inCode := placeOf(e); inCode {
				// A sign's excerpt is some two hundred bytes of a minified line, and the sign stands 80 into them.
				const lead, length = 80 + len("…"), 12
				if strings.HasPrefix(e.Excerpt, "…") && len(e.Excerpt) > lead+length {
					at.Clues = slices.Insert(at.Clues, 0, e.Excerpt[lead:lead+length])
				}
				places[file] = append(places[file], at)
			}
		}
	}
	return places
}

func textDigestOf(o *observation.Observation, file string) string {
	if o.Files == nil {
		return ""
	}
	byPath := func(f observation.File, path string) int { return strings.Compare(f.Path, path) }
	if i, found := slices.BinarySearchFunc(o.Files.List, file, byPath); found {
		return o.Files.List[i].TextDigest()
	}
	return ""
}

// keptLines returns the lines that the reader of a tree kept round a place. Of
// several excerpts from one minified line, it prefers one that holds a clue.
func keptLines(tree *observation.Tree, location string, at patch.Place) (lines []patch.Line) {
	if tree == nil {
		return nil
	}
	for _, p := range tree.Packages {
		excerpts := slices.Clone(p.Excerpts)
		for _, s := range p.Signs {
			excerpts = append(excerpts, observation.Excerpt{Position: s.Position, FirstLine: s.FirstLine, Lines: s.Lines})
		}
		for _, excerpt := range excerpts {
			if excerpt.Line != at.Line || supplychain.PlaceIn(p, excerpt.Position) != location {
				continue
			}
			lines = nil
			for i, text := range excerpt.Lines {
				number := excerpt.FirstLine + i
				lines = append(lines, patch.Line{Number: number, Text: text, Flagged: number == excerpt.Line})
			}
			if holdsClue(lines, patch.Place{Clues: at.Clues[:min(len(at.Clues), 2)]}) {
				return lines
			}
		}
	}
	return lines
}

// requestBehind returns the request that evidence about traffic rests on, or "". Of
// several, it takes the first that carried a planted value.
func requestBehind(e Evidence, b *observation.Behaviour) (request string) {
	if b == nil {
		return ""
	}
	for _, event := range b.Events {
		if event.Kind != observation.EventRequest || !concerns(e, event) {
			continue
		}
		if len(event.Leaks) > 0 {
			return quoteRequest(event)
		}
		if request == "" {
			request = quoteRequest(event)
		}
	}
	return request
}

func concerns(e Evidence, request observation.Event) bool {
	alone := (&observation.Behaviour{Events: []observation.Event{request}}).Outline()
	if e.Location == rule.When(request) {
		named := func(recipient string) bool { return strings.Contains(strings.ToLower(e.Excerpt), recipient) }
		return slices.Contains(strings.Fields(e.Excerpt), request.Host) || slices.ContainsFunc(alone.Recipients, named)
	}
	for sort, names := range map[string][]string{
		"hosts": alone.Hosts, "recipients": alone.Recipients, "decoys_sent": alone.DecoysSent,
	} {
		for _, name := range names {
			if e.Location == string(observation.Path("/behaviour").Key(sort).Key(name)) {
				return true
			}
		}
	}
	return false
}

func quoteRequest(e observation.Event) string {
	const longestLine, longestBody = 500, 1500
	line := strings.TrimSpace(e.Method + " " + cmp.Or(e.URL, e.Host))
	return strings.TrimSpace(words.Clip(observation.RedactSecrets(line), longestLine) + "\n" +
		words.Clip(observation.RedactSecrets(e.Body), longestBody))
}
